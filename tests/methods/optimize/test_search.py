import json
import re
from pathlib import Path

import numpy as np
import openai
import pytest

import promptkit
from promptkit import Data, InputError, Model, Run
from promptkit.models import backends
from promptkit.selection.paired import paired_gain
from tests.methods.optimize import scripted
from tests.methods.optimize.scripted import PROMPT, RULES, tickets, write_rows
from tests.models.served import both_streams

TEST = ("--test", "test.jsonl")


def saved_prompt(run="run"):
    return json.loads(Path(run, "prompt.json").read_text())


@pytest.mark.parametrize("test", [TEST, ()])
def test_three_rules_are_found_and_the_users_are_kept(cli, flags, test):
    result = cli(*flags, *test)
    system = saved_prompt()["messages"][0]["content"]
    assert system.startswith(PROMPT) and all(rule in system for _, rule in RULES.values())
    assert result["details"]["diff"].count("\n+") == 3 and "\n-" not in result["details"]["diff"]
    assert (result["metrics"]["score"] if test else result["estimate"]["accuracy"]) == 1
    assert result["labels_used"] == (32 if test else 22)


def test_the_pasted_prompt_gets_its_score_from_openai_alone(cli, flags, server):
    result, request = cli(*flags, *TEST), saved_prompt()
    measured, client = server.requests[:], openai.OpenAI(base_url=server.url, api_key="none")
    right = []
    for row in tickets(30, 100):
        filled = json.loads(json.dumps(request).replace("{{text}}", row["text"]))
        reply = client.chat.completions.create(model="chatty", **filled)
        right.append(reply.choices[0].message.content == row["answer"])
        assert server.requests[-1] in measured
    assert np.mean(right) == result["details"]["pasted"]["score"] == 1
    assert result["details"]["given"]["score"] == 0.4 and result["details"]["gain"]["low"] > 0.4


def test_the_pasted_prompt_has_the_settings_that_the_server_takes(cli, flags, server):
    def refuse(body):
        names = [name for name in ("max_tokens", "temperature") if name in body]
        return (400, f"Unsupported parameter: {names[0]}") if names else None

    server.fault = refuse
    cli(*flags, "--effort", "quick")
    assert saved_prompt().keys() == {"messages", "max_completion_tokens"}


def test_with_nothing_better_the_prompt_comes_back_unchanged(cli, flags, server):
    server.chat = lambda body: "desk"
    assert "handed back unchanged" in cli.text(*flags, *TEST)
    assert [message["content"] for message in saved_prompt()["messages"]] == [PROMPT, "{{text}}"]


def test_the_test_rows_take_no_part_in_the_choice(cli, flags):
    cli(*flags, *TEST)
    write_rows("test.jsonl", [{**row, "answer": "nobody"} for row in tickets(30, 100)])
    assert "not confirmed" in cli(*flags, *TEST, "--out", "other")["details"]["verdict"]
    assert saved_prompt() == saved_prompt("other")


def test_no_row_is_asked_with_its_answer_in_the_prompt(cli, flags, server):
    cli(*flags, *TEST)
    for *earlier, last in (body["messages"] for body in server.requests):
        assert last["content"] not in [message["content"] for message in earlier]


@pytest.mark.parametrize("cap", [45, 120, 10_000])
def test_the_bound_is_true_and_a_higher_cap_pays_only_for_new_calls(flags, server, cap):
    printed = both_streams(*flags, *TEST, "--max-calls", cap)
    bound = int(re.search(r"at most (\d+) calls", printed)[1])
    assert len(server.requests) <= bound <= cap and "test rows" in printed
    both_streams(*flags, *TEST)
    sent = [json.dumps(body) for body in server.requests]
    assert len(sent) == len(set(sent))


@pytest.mark.parametrize(("cap", "is_held"), [(60, True), (400, False)])
def test_a_cap_is_blamed_only_if_it_held_something_back(cli, flags, server, cap, is_held):
    server.chat = lambda body: "desk"
    warnings = cli(*flags, *TEST, "--max-calls", cap)["warnings"]
    assert any("--max-calls held" in warning for warning in warnings) == is_held


def test_a_schema_that_the_server_refuses_is_left_out(cli, flags, server):
    write_rows("train.jsonl", [{**r, "answer": {"team": r["answer"]}} for r in tickets(16)])
    server.chat = lambda body: '```json\n{"team": "Desk."}\n```'
    server.fault = lambda body: (400, "No grammars here") if "response_format" in body else None
    result = cli(*flags, "--metric", "fields")
    assert result["details"]["given"]["score"] > 0 and "response_format" not in saved_prompt()


def test_reasoning_is_found_and_the_number_read_out_of_it(cli, flags, server):
    def adds(body):
        last = body["messages"][-1]["content"]
        total = sum(map(int, re.findall(r"\d+", last)))
        return f"First 1, then 2.\n**Answer:** ${total:,}." if "step by step" in last else "7"

    server.chat = adds
    write_rows("train.jsonl", [{"text": f"{n} and 1000", "answer": n + 1000} for n in range(24)])
    assert cli(*flags, "--metric", "number")["chosen"]["form"] == "reasoning"
    assert promptkit.load("run", endpoint=server.url).predict("500 and 700") == 1200


def test_a_model_that_reasons_unasked_is_shown_its_right_replies(cli, flags, server):
    def imitates(body):
        *earlier, last = body["messages"]
        shown = [turn["content"] for turn in earlier if turn["role"] == "assistant"]
        numbers = list(map(int, re.findall(r"\d+", last["content"])))
        if shown and not shown[0].startswith("Adding"):
            return "7"
        return f"Adding them gives {sum(numbers) if shown or sum(numbers) % 3 == 0 else 7}"

    server.chat = imitates
    write_rows("train.jsonl", [{"text": f"{n} and 1000", "answer": n + 1000} for n in range(48)])
    result = cli(*flags, "--metric", "number")
    assert result["estimate"]["accuracy"] == 1 and result["chosen"]["form"] == "as given"
    assert saved_prompt()["messages"][2]["content"].startswith("Adding them gives 10")


def test_a_judge_grades_and_its_calls_are_counted(cli, flags, server):
    def script(body):
        last = body["messages"][-1]["content"]
        return "**Yes**, it means the same." if "<answer>" in last else "The front desk"

    server.chat = script
    result = cli(*flags, *TEST, "--metric", "judge", "--max-calls", 200)
    assert result["metrics"]["score"] == 1 and len(server.requests) <= 200


def test_the_models_key_never_goes_to_the_generators_server(cli, flags, server, monkeypatch):
    from tests import stand_in

    monkeypatch.setenv("MINE", "secret")
    with stand_in.serving() as other:
        other.chat = scripted.follows_rules
        generator = ("--generator", "wise", "--generator-endpoint", other.url)
        cli(*flags, "--api-key-env", "MINE", *generator)
    assert (server.keys, other.keys) == ({"Bearer secret"}, {"Bearer none"})


@pytest.mark.parametrize(
    "metric", [lambda row, answer: row["nope"], lambda *_: 2, lambda *_: "1", lambda *_: np.nan]
)
def test_a_broken_metric_names_its_row_before_any_call(flags, server, metric):
    with pytest.raises(InputError, match=r"train.jsonl, line 1: .*(raised|returned)"):
        promptkit.optimize("train.jsonl", PROMPT, Model("m", endpoint=server.url), metric=metric)
    assert not server.requests


def test_a_found_prompt_brings_its_labels_with_it(cli, flags):
    cli(*flags, *TEST)
    write_rows("more.jsonl", tickets(9, 200))
    write_rows("test.jsonl", [*tickets(5), *tickets(5, 100)])
    again = cli(*flags, *TEST, "--data", "more.jsonl", "--prompt", "run", "--out", "again")
    assert (again["labels_used"], again["n_seen"], again["n_test"]) == (41, 5, 5)


def test_the_report_shows_the_diff_the_gain_the_cost_and_the_rows(cli, flags):
    write_rows("test.jsonl", [{**row, "text": f"<b>{row['text']}"} for row in tickets(9, 100)])
    cli(*flags, *TEST)
    cli("report", "run")
    page = Path("run/report.html").read_text()
    for part in (
        "+Invoices go to billing.",
        "90% interval",
        "tokens in",
        "got better",
        "&lt;b&gt;",
    ):
        assert part in page


def test_luck_is_seldom_taken_for_a_gain(monkeypatch):
    monkeypatch.setitem(
        backends.BACKENDS, "served", scripted.backend(scripted.no_better_with_any_prompt)
    )
    gains = []
    for seed in range(30):
        write_rows("train.jsonl", tickets(32, 1000 * seed))
        write_rows("test.jsonl", tickets(60, 1000 * seed + 100))
        data, model = Data("train.jsonl", test="test.jsonl"), Model("m", endpoint="http://unused")
        gains.append(promptkit.optimize(data, PROMPT, model, run=Run(seeds=[seed])).details["gain"])
    assert sum(gain["low"] > 0 for gain in gains) <= 1
    assert sum(gain["low"] <= 0 <= gain["high"] for gain in gains) >= 27


@pytest.mark.parametrize("rows", [10, 60])
@pytest.mark.parametrize("before, after", [(0.5, 0.5), (0.9, 0.9), (0.3, 0.6), (0.05, 0.95)])
def test_the_interval_covers_the_true_gain(rows, before, after):
    luck = np.random.default_rng(0).random((1000, 2, rows))
    gains = [paired_gain(1.0 * (a < after), 1.0 * (b < before)) for a, b in luck]
    assert np.mean([gain["low"] <= after - before <= gain["high"] for gain in gains]) >= 0.86


@pytest.mark.parametrize(("needed", "shown"), [(1, 4), (10, 32)])
def test_the_fewest_demonstrations_that_score_as_well_are_kept(cli, flags, server, needed, shown):
    answers = {row["text"]: row["answer"] for row in tickets(32) + tickets(30, 100)}

    def learns(body):
        *earlier, last = body["messages"]
        return answers.get(last["content"], "") if len(earlier) > 2 * needed else "nobody"

    server.chat = learns
    assert cli(*flags, *TEST)["chosen"]["demonstrations"] == shown
