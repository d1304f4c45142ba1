"""What a search saves and reports: a calibrated blend, beside the prompt that it was given."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from transformers import AutoModel, AutoTokenizer

import promptkit
from promptkit import PVP, Data, Model, PromptClassifier, Run, Selection
from promptkit.cli.main import main
from promptkit.feedback import Tally, warn
from promptkit.methods.search import chat_templates, t5
from promptkit.methods.search.autoprompt import TriggerSearch
from promptkit.methods.search.contest import Contest
from promptkit.methods.search.options import SearchEffort
from promptkit.models import backends, devices
from promptkit.models.reply import Reply
from promptkit.prompts.parts import as_text
from promptkit.runs import trials
from promptkit.runs.trials import Trials
from tests import stand_in
from tests.helpers import WORDS, read_csv, row, write_csv

QUICK, CALIBRATED = Run(effort="quick"), Selection(calibrate=True)
GIVEN = PVP("Review: {text}\nIs it any good? {mask}", WORDS)
HELPFUL = "Is the {mood} here <mask> nice?"


class Moody:
    """Always favours its last word, and reads a row's mood only when it is asked `HELPFUL`."""

    kind, tuned, read, asked = "causal", False, [], []

    def __init__(self, options, length):
        self.options, self.name, self.max_length = options, options.name, length

    revision = staticmethod(str)

    def score_slots(self, questions, rule):
        def score(text, word):
            mood = text.rpartition("mood-")[2][:3]
            fits = (
                word.lower()
                in {"neg": ("terrible", "negative"), "pos": ("great", "positive")}[mood]
            )
            bias = 9 * (word.lower() in ("great", "positive"))
            return (
                bias
                + 4 * fits * (HELPFUL in f"{self.options.system} {text}")
                + random.Random(text + word).random()
            )

        Moody.read += (texts := [as_text(q.parts) for q in questions])
        return np.array(
            [[score(t, w) for w in q.words] for t, q in zip(texts, questions, strict=True)]
        )

    def with_system(self, system):
        return Moody(replace(self.options, system=system), self.max_length)

    def chat(self, prompts):
        Moody.asked += (texts := [prompt.messages[0]["content"] for prompt in prompts])
        return [
            Reply(f"Sure:\n**ADD:** {HELPFUL}" if "ADD" in text else "Guess.") for text in texts
        ]


@pytest.fixture
def moods(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "local", Moody)
    Moody.read, Moody.asked = [], []
    for split, count in (("train", 24), ("test", 10)):
        rows = [
            {"text": f"{split}-{n}-{k}. mood-{k}", "label": k} for n in range(count) for k in WORDS
        ]
        write_csv(f"{split}.csv", rows)
    return Model("moody", chat=True)


def test_a_chat_model_writes_the_instruction_that_wins(moods):
    found = promptkit.search_templates(Data("train.csv", k=16, test="test.csv"), GIVEN, moods)
    given, _, winner = found.details["comparison"]
    assert (given["accuracy"], winner["accuracy"], found.labels_used) == (0.5, 1.0, 32)
    assert "{{mood}}" in found.chosen["template"]
    assert all("Review: {text}\nIs it any good?" in pvp["template"] for pvp in found.candidates)
    sources = {entry["source"] for entry in found.candidates}
    assert sources >= {
        "given",
        "instruction",
        "listed answers",
        "edited",
        "answer words",
        "demonstrations",
    }
    assert promptkit.evaluate(found.run, "test.csv").metrics == found.metrics


def test_no_row_that_the_proposer_saw_judges_a_candidate(moods):
    found = promptkit.search_templates(Data("train.csv", k=16, test="test.csv"), GIVEN, moods)
    texts = [line["text"] for line in read_csv("train.csv")]
    shown = [text for text in texts if text in " ".join(Moody.asked)]
    assert len(shown) == 8 and found.chosen["rows"] == 24
    assert {pvp["rows"] for pvp in found.candidates} <= {8, 24}


def test_a_rows_text_stays_text_in_a_demonstration():
    solved = replace(row(text="{text} }"), label="negative")
    parts = chat_templates._with_demonstrations(GIVEN, [solved]).ask(row(text="Fine."))
    assert as_text(parts).startswith("Text: {text} }\nAnswer: terrible\n\nReview: Fine.\n")


def test_a_system_prompt_is_edited_and_saved_with_the_winner(moods):
    model = replace(moods, system="Be fair. Never guess.")
    found = promptkit.search_templates(Data("train.csv", k=16, test="test.csv"), GIVEN, model)
    given, *_, winner = found.details["comparison"]
    assert (given["accuracy"], winner["accuracy"]) == (0.5, 1.0)
    assert found.chosen["system"].startswith(model.system) and HELPFUL in found.chosen["system"]
    assert promptkit.evaluate(found.run, "test.csv").metrics == found.metrics
    assert promptkit.zero_shot("test.csv", found.run, moods).metrics == found.metrics


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_estimate_repeats_the_choice_and_so_is_not_fooled(moods, shuffled):
    rows = read_csv("train.csv")
    labels = random.Random(0).sample([line["label"] for line in rows], 48)
    write_csv(
        "train.csv",
        [{**r, "label": k} for r, k in zip(rows, labels, strict=True)] if shuffled else rows,
    )
    noisy = [PVP(f"{{text}} {n} {{mask}}", WORDS) for n in range(60)]
    helpful = PVP("{text} Is the {{mood}} here <mask> nice? {mask}", WORDS)
    found = promptkit.select("train.csv", [*noisy, helpful], moods, selection=CALIBRATED)
    fitted = promptkit.load(found.run).score(
        *zip(*map(dict.values, read_csv("train.csv")), strict=True)
    )
    assert found.metrics is None and found.estimate["recall"].keys() == WORDS.keys()
    assert (
        found.estimate["accuracy"] < min(0.62, fitted)
        if shuffled
        else found.estimate["accuracy"] == 1
    )


def test_the_unlabelled_rows_are_asked_without_the_test_rows(moods):
    write_csv("pool.csv", [{"text": f"pool {n} mood-pos"} for n in range(5)])
    promptkit.search_templates(Data("train.csv", unlabeled="pool.csv"), GIVEN, moods, run=QUICK)
    assert sum("pool 0" in prompt for prompt in Moody.read) >= 2


@pytest.mark.parametrize("command", ["search-templates", "search-labels"])
def test_predict_gives_the_reported_figure_though_the_search_ran_in_bfloat16(
    cli, stand_ins, demo, monkeypatch, command
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda where: True)
    found = cli(command, "--k", 4, "--effort", "quick", "--out", "found")
    again = cli("evaluate", "found", "--data", demo / "test.csv")
    assert again["metrics"] == found["metrics"]
    surest = [result["diagnostics"]["mistakes"][0]["confidence"] for result in (found, again)]
    assert surest[0] == pytest.approx(surest[1], abs=1e-4)
    assert json.loads(Path("found/run.json").read_text())["precision"]["scoring"][0] == "bfloat16"
    loaded = PromptClassifier.load("found")
    assert loaded.pvp.template == found["chosen"]["template"]
    assert len(loaded.predictor_.members) == len(found["details"]["blend"]) > 1
    Path("copy.yaml").write_text(Path("found/pvps.yaml").read_text())
    for source in ("found", "copy.yaml"):
        scored = cli("zero-shot", "--pvps", source)
        assert scored["metrics"] == found["metrics"] and scored["labels_used"] == 8
        assert scored["diagnostics"]["mistakes"][0]["confidence"] == pytest.approx(surest[0], 1e-3)


@pytest.mark.parametrize("command", ["search-templates", "search-labels"])
def test_a_chat_models_winner_gives_the_reported_figure_when_reopened(tiny, demo, command):
    search = getattr(promptkit, command.replace("-", "_"))
    found = search(Data(demo, k=4), GIVEN, Model(tiny("llama"), chat=True), run=QUICK)
    again = promptkit.evaluate(found.run, demo / "test.csv")
    assert again.metrics == found.metrics
    surest = [result.diagnostics["mistakes"][0]["confidence"] for result in (found, again)]
    assert surest[0] == pytest.approx(surest[1], abs=1e-4)


def test_an_interrupted_search_keeps_the_blocks_of_test_rows_that_it_scored(moods, monkeypatch):
    monkeypatch.setattr(trials, "ROWS_PER_TRIAL", 8)
    score, inputs = Moody.score_slots, (Data("train.csv", test="test.csv"), GIVEN, moods)

    def interrupted(self, questions, rule):
        if "test-9" in as_text(questions[-1].parts):
            raise KeyboardInterrupt
        return score(self, questions, rule)

    with patch.object(Moody, "score_slots", interrupted), pytest.raises(KeyboardInterrupt):
        promptkit.select(*inputs, selection=CALIBRATED)
    Moody.read = []
    assert promptkit.select(*inputs, selection=CALIBRATED).n_test == 20
    # The last block for the winner, and then the others for the comparison.
    assert "test-8" in Moody.read[0] and len(Moody.read) == 20


def test_with_no_test_rows_the_winners_warnings_cost_no_second_pass(moods, monkeypatch):
    score = Moody.score_slots

    def warning(self, questions, rule):
        warn(Tally(1, len(questions), "were odd."))
        return score(self, questions, rule)

    monkeypatch.setattr(Moody, "score_slots", warning)
    found = promptkit.select("train.csv", GIVEN, moods, selection=CALIBRATED)
    assert "1 of 48 rows were odd." in found.warnings and len(Moody.read) == 48


def test_select_has_a_model_to_lose_only_with_calibrate(cli, moods):
    plain = promptkit.select("train.csv", GIVEN, moods)
    assert "saves no model" in cli.refuses("predict", plain.run, "--data", "test.csv")
    calibrated = promptkit.select("train.csv", GIVEN, moods, selection=CALIBRATED)
    Path(calibrated.run, "model", "promptkit.json").unlink()
    assert "missing or damaged" in cli.refuses("predict", calibrated.run, "--data", "test.csv")


def test_a_model_with_no_head_is_refused_before_t5_proposes(cli, tiny, monkeypatch):
    for auto in (AutoModel, AutoTokenizer):
        auto.from_pretrained(tiny()).save_pretrained("headless")
    monkeypatch.setattr(t5, "propose", None)
    flags = ["--model", "headless", "--generator", tiny("t5")]
    assert "no trained language-model head" in cli.refuses("search-templates", *flags)


def test_the_papers_effort_ranks_by_raw_loss_and_saves_one_prompt(cli, tiny):
    flags = ["--effort", "paper", "--finalists", 0, "--keep", 3, "--k", 2, "--model", tiny()]
    found = cli("search-labels", *flags)
    assert found["chosen"]["ranked_by"] == "frozen"
    assert promptkit.load(found["run"]).predictor_.offsets is None


def test_twins_of_a_template_take_one_place(tiny, monkeypatch):
    twins = ["{text} It's {mask}.", "{text} its {mask}!", "{text} It is {mask}."]
    seen = []
    monkeypatch.setattr(t5, "generate_templates", lambda *asked: seen.append(asked[3]) or twins)
    rows = [row(text=str(n)) for n in range(16)]
    found = t5.propose(Model(tiny("t5")), ["text"], GIVEN, rows, SearchEffort.at("quick"), Trials())
    assert found == twins[::2] and seen == [rows[:8], rows[:8], rows[8:], rows[8:]]


@pytest.fixture
def served_search(demo):
    """The command on a server that answers every request to propose with one question."""
    with stand_in.serving() as server:
        asking = "Reply with the question alone"
        server.tokens = lambda text: (
            [{"Is this one fine?": 1.0}] if asking in text else stand_in.sentiment(text)
        )
        words = "negative=terrible,positive=great"
        flags = ["--model", "chatty", "--endpoint", server.url, "--label-words", words, "--k", "4"]
        yield server, [*flags, "--data", str(demo), "--max-test", "6", "--effort", "quick"]


@pytest.mark.parametrize(
    "command", ["search-templates", "select", "select --calibrate", "select --learner in-context"]
)
def test_a_served_run_keeps_within_the_calls_that_it_announced(served_search, command):
    server, flags = served_search
    ended = CliRunner().invoke(main, [*command.split(), *flags, "--json"], catch_exceptions=False)
    most = int(re.findall(r"at most ([\d,]+) calls", ended.stderr)[0].replace(",", ""))
    assert 0 < json.loads(ended.stdout)["details"]["calls"]["made"] == len(server.requests) <= most


@pytest.mark.parametrize("tested", [True, False])
@pytest.mark.parametrize("cap", [3, 20, 45])
def test_at_the_cap_a_search_says_if_it_helped_and_a_rerun_pays_for_the_rest(
    cli, served_search, demo, cap, tested
):
    server, flags = served_search
    if not tested:
        at = flags.index("--max-test")
        flags[at : at + 2] = ["--data", demo / "train.csv"]
    capped = cli("search-templates", *flags, "--max-calls", cap)
    assert len(server.requests) <= cap and "stopped at --max-calls" in str(capped["warnings"])
    assert Path(capped["run"], "model", "promptkit.json").exists() and cli("report", capped["run"])
    asked = " ".join(body["messages"][0]["content"] for body in server.requests)
    for candidate in capped["candidates"]:
        assert asked.count(candidate["template"].partition("}")[2][:-7]) >= candidate["rows"]
    if cap > 3:
        assert {"given", "winner"} <= {line["prompt"] for line in capped["details"]["comparison"]}
    whole = cli("search-templates", *flags)
    assert whole["run"] == capped["run"] and "--max-calls" not in str(whole["warnings"])
    assert whole.get("n_test") == (6 if tested else None)
    assert len(set(map(json.dumps, server.requests))) == len(server.requests)


def test_the_given_prompt_comes_back_when_nothing_beats_it_or_chance(cli, served_search):
    server, flags = served_search
    server.tokens = lambda text: [
        {"great": (odds := random.Random(text).random()), "terrible": 1 - odds}
    ]
    found = cli("search-templates", *flags, "--k", 24)
    assert min(candidate["loss"] for candidate in found["candidates"][:5]) > np.log(2)
    assert found["chosen"]["source"] == "given" and len(found["details"]["blend"]) == 1


@pytest.mark.parametrize(
    "reply", ["I'm sorry, I can't do that. Can I help with anything else?", "<think>Is it a film?"]
)
def test_a_refusal_or_unfinished_thinking_is_no_candidate(cli, served_search, reply):
    server, flags = served_search
    server.tokens = lambda text: (
        [{reply: 1}] if "Right answer:" in text else stand_in.sentiment(text)
    )
    found = cli("search-templates", *flags)
    assert not re.search("anything else|a film\\?", json.dumps(found["candidates"]))
    assert not {"instruction", "edited"} & {pvp["source"] for pvp in found["candidates"]}


def test_a_found_prompt_keeps_its_model_and_system_prompt(cli, served_search, demo):
    server, flags = served_search
    found = cli("search-templates", *flags, "--system", "Be fair.", "--out", "found")
    scoring = "zero-shot", "--pvps", "found", "--data", demo, "--max-test", 6
    assert "--endpoint" in cli.refuses(*scoring)
    server.requests.clear()
    assert cli(*scoring, "--endpoint", server.url)["metrics"] == found["metrics"]
    assert {(body["model"], body["messages"][0]["content"]) for body in server.requests} == {
        ("chatty", "Be fair.")
    }


def test_evaluate_keeps_within_the_calls_that_it_announced_for_a_blend(served_search, demo):
    server, _ = served_search
    rows = [{"text": f"{n} {word}", "label": k} for n in range(8) for k, word in WORDS.items()]
    pvps = [PVP(f"{{text}} {n}? {{mask}}", WORDS) for n in "abc"]
    model = Model("chatty", endpoint=server.url)
    found = promptkit.select(write_csv("a.csv", rows), pvps, model, selection=CALIBRATED)
    server.requests.clear()
    command = ["evaluate", found.run, "--data", str(demo / "test.csv"), "--endpoint", server.url]
    most = int(re.findall(r"at most (\d+) calls", CliRunner().invoke(main, command).stderr)[0])
    assert len(found.details["blend"]) * 60 == len(server.requests) <= most


@pytest.mark.parametrize("method", ["t5", "autoprompt"])
def test_no_template_is_judged_on_a_row_that_it_was_proposed_from(
    stand_ins, demo, monkeypatch, method
):
    read, judged = {}, []

    def propose(rows):
        read[template := f"{{text}} {len(read)} {{mask}}"] = {row.text for row in rows}
        return [template]

    def scoring(self, predictor, rows):
        if self.scores.is_final:
            judged.extend((m.prompted.pvp.template, rows) for m in predictor.members)
        return log_probs(self, predictor, rows)

    log_probs = Contest.log_probs
    monkeypatch.setattr(Contest, "log_probs", scoring)
    monkeypatch.setattr(t5, "generate_templates", lambda *asked: propose(asked[3]))
    monkeypatch.setattr(TriggerSearch, "templates", lambda self, *_: propose(self.rows))
    search = promptkit.TemplateSearch(method=method, only_found=True)
    found = promptkit.search_templates(Data(demo / "train.csv", k=16), GIVEN, search=search)
    assert found.estimate and len(judged) >= 4
    assert not any(read[template] & {row.text for row in rows} for template, rows in judged)


@pytest.mark.parametrize(
    ("command", "served"),
    [
        ("search-labels --keep 3", False),
        ("select --calibrate", False),
        ("select --calibrate", True),
        ("search-templates", True),
    ],
)
def test_a_subclass_from_a_users_script_competes_and_is_reopened(
    cli, tiny, demo, served_search, command, served
):
    Path("mine.py").write_text(
        "from promptkit import PVP\n\nclass Mine(PVP):\n"
        "    VERBALIZER = {'negative': ['terrible'], 'positive': ['great']}\n"
        "    def get_parts(self, example):\n"
        "        ask = 'Is it good?' if len(example.text_a) > 40 else 'Well?'\n"
        "        return [self.shortenable(example.text_a), ask, self.mask], []\n"
    )
    server, _ = served_search
    where = ["--endpoint", server.url] * served
    flags = ["--data", demo, "--pvps", "mine.py:Mine", *where]
    model = ["--model", "chatty" if served else tiny()]
    found = cli(*command.split(), *flags, *model, "--k", 4, "--effort", "quick")
    assert [entry["source"] for entry in found["candidates"]].count("given") == 1
    assert len(found["details"]["comparison"]) == 3
    assert cli("evaluate", found["run"], *flags)["metrics"] == found["metrics"]
    assert served == any("Is it good?" in json.dumps(body) for body in server.requests)


def test_a_search_that_needs_weights_sends_no_request(cli, served_search):
    server, flags = served_search
    assert "--method t5 needs" in cli.refuses("search-templates", *flags, "--beams", 4)
    assert "search-labels needs" in cli.refuses("search-labels", *flags)
    assert not server.requests
