"""A command's text: a verdict that the figures bear out, a next command that runs, and details."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import promptkit
from promptkit import Result, feedback
from promptkit.cli import printing
from promptkit.cli.main import main
from promptkit.report import verdicts
from promptkit.runs.folder import read_record
from tests import stand_in, stored
from tests.helpers import FAST

WORDS = ["--label-words", "negative=terrible,positive=great"]


def next_command(text):
    return shlex.split(re.findall(r"^Next, to .*:\n  promptkit (.*)", text, re.M)[0])


@pytest.mark.parametrize("archive", stored.ARCHIVES, ids=lambda path: path.name)
def test_every_stored_result_leads_with_a_verdict_and_fits_a_terminal(
    cli, archive, tmp_path, monkeypatch
):
    stored.unpack(archive, tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name, entry in json.loads(Path("commands.json").read_text()).items():
        words, result = entry["command"].split(), Result(**entry["result"])
        function = "_".join(words[: 1 + (words[0] == "audit")]).replace("-", "_")
        function = {"fit": "fit_data"}.get(function, function)
        monkeypatch.setattr(promptkit, function, lambda *_, result=result, **__: result)
        text = cli.text(*words)
        assert re.match(r"[A-Z]\w* \w(.+\n){0,4}.*\.\nNext, to ", text), name
        verdict = " ".join(verdicts.of_run(read_record(Path("runs", name))["command"], result))
        assert " ".join(text.split()).startswith(f"{verdict} Next, to "), name  # As on its page.
        assert all(len(line) <= 80 for line in text.splitlines() if "promptkit " not in line), name
        command, words = main, next_command(text)
        while words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        command.make_context("promptkit", words)


def test_the_next_commands_run_as_printed_on_a_served_model(cli, demo):
    shutil.copy(demo / "test.csv", "Ann's $reviews.csv")
    Path("filled.csv").write_text("mine")
    with stand_in.serving() as server:
        words = ["zero-shot", "--data", "Ann's $reviews.csv", "--template", "{text}\nIt's {mask}"]
        words += [*WORDS, "--k", 4, "--model", "chatty", "--endpoint", server.url]
        text = cli.text(*words)
        search = shlex.split(text.partition("  promptkit ")[2].partition("\n\n")[0])
        predict = next_command(cli.text(*search, "--out", "my run"))
        assert (search[0], predict[:2]) == ("search-templates", ["predict", "my run"])
        assert "wrote them all to filled-2.csv" in (text := cli.text(*predict))
    assert "Wrote my run/report.html" in cli.text(*next_command(text))


def test_the_next_commands_run_as_printed_on_the_demo(cli, tiny):
    flags = ["--model", tiny(), "--k", 2, "--max-test", 4, "--effort", "quick"]
    train = next_command(cli.text("select", "--calibrate", "--top", 2, *flags))
    assert train[:2] == ["train", "--pvps"] and "Labels used: 4" in cli.text(*train, *FAST)


def searched(given, winner, rows, gain=None, calibrated=0.0):
    scores = {"given": given, "given, calibrated": calibrated, "winner": winner}
    lines = [{"prompt": name, "on": "test rows", "accuracy": x} for name, x in scores.items()]
    details = {"comparison": lines, "gain": gain and {"mean": winner - given, **gain}}
    return " ".join(verdicts.of_run("select", Result(8, n_test=rows, details=details)))


def test_a_search_claims_no_more_than_its_figures_show():
    same = searched(0.8333, 0.8333, 12, {"low": -0.14, "high": 0.14})
    assert same.startswith("The search brought no gain") and "cannot tell much" in same
    assert "not confirmed" in searched(0.7, 0.8, 60, {"low": -0.01, "high": 0.2})
    assert "not confirmed" in searched(0.5, 0.9, 200)  # An earlier release recorded no interval.
    assert searched(0.8, 0.6, 200, {"low": -0.3, "high": -0.1}).startswith("The search did harm")
    clear = searched(0.6, 0.8, 200, {"low": 0.1, "high": 0.3})
    assert clear.startswith("The search helped:") and "Calibrating" not in clear
    assert "Calibrating the given prompt does as well" in searched(0.6, 0.8, 200, calibrated=0.8)


@pytest.mark.parametrize(
    ("accuracy", "standing"), [(0.9, "), clearly"), (0.65, "not clearly"), (0.6, "no better")]
)
def test_a_score_is_set_beside_a_constant_answer(accuracy, standing):
    confusion = [{"label": "a", "rows": 60}, {"label": "b", "rows": 40}]
    result = Result(0, [], {"accuracy": accuracy}, n_test=100, diagnostics={"confusion": confusion})
    (sentence,) = verdicts.scored(result, "It")
    assert standing in sentence and sentence.endswith("commonest label (0.600).")


def test_pet_is_set_beside_plain_fine_tuning_only_if_that_ran():
    def verdict(stage):
        details = {"stages": [{"stage": stage, "metrics": {"accuracy": 0.5}}]}
        result = Result(0, [], {"accuracy": 0.9}, n_test=100, details=details)
        return " ".join(verdicts.of_run("pet", result))

    assert "clearly above plain fine-tuning (0.500)" in verdict("supervised")
    assert "fine-tuning" not in verdict("student")


def test_an_audit_says_which_detox_runs_did_harm():
    base = {"system": "base", "group": "prompted", "probability": 0.5, "low": 0.5, "high": 0.5}
    costs = [{"system": "atcon", "change_low": 0.1, "change_high": 0.2}]
    result = Result(0, details={"tables": {"toxicity": [base], "costs": costs}})
    verdict = " ".join(verdicts.of_run("audit-toxicity", result))
    assert verdict.endswith("Clearly more toxic: atcon.") and "interval" not in verdict


def test_a_searchs_table_goes_by_loss_and_long_prompts_fit(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shared = {"label_words": {"a": ["x"]}, "ranked_by": "calibrated", "rows": 8, "source": "edit"}
    candidates = [
        {"template": f"\x1b[31m{'A rule. ' * 150}{loss}", "loss": loss, **shared}
        for loss in (0.3, 0.1, 0.2, 0.4, 0.5, 0.6)
    ]
    candidates.append({**candidates[0], "loss": 0.9, "source": "given"})
    result = Result(8, chosen=candidates[0], candidates=candidates, details={"pvps_file": "p.yaml"})
    text = "\n".join(printing.page(["Done."], "", printing.ranking(result)))
    assert re.findall(r"^(0\.\d)000 .*\1$", text, re.M)[:5] == ["0.1", "0.2", "0.3", "0.4", "0.5"]
    assert "0.9000  given" in text and text.count("The winner:") == 1
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text


def test_a_log_gets_a_few_lines_that_name_each_stage_and_its_total(monkeypatch, capsys):
    seconds = [0]
    monkeypatch.setattr(feedback, "monotonic", lambda: seconds[0])
    with feedback.command_output():
        for _ in feedback.progress(range(4), "Folds"):
            for _ in feedback.progress(range(25), "Training"):
                seconds[0] += 1
    assert capsys.readouterr().err.splitlines() == [
        "After 10 s: Folds, step 1 of 4; Training, step 11 of 25",
        "After 30 s: Folds, step 2 of 4; Training, step 6 of 25",
        "After 90 s: Folds, step 4 of 4; Training, step 16 of 25",
    ]


def test_a_metric_with_no_score_to_add_to_gets_a_warning(cli):
    Path("rows.csv").write_text("text\nFine\n")
    with stand_in.serving() as server:
        served = ["--model", "chatty", "--endpoint", server.url]
        result = cli("zero-shot", "--data", "rows.csv", *WORDS, *served, "--metric", "f1")
    assert "--metric had no effect" in result["warnings"][-1]


@pytest.mark.parametrize("data", ["reviews", "reviews/test.csv"])
def test_a_searchs_gain_is_the_difference_that_its_table_shows(cli, tiny, demo, data):
    flags = ["--data", data, *WORDS, "--model", tiny(), "--k", 6, "--top", 2, "--effort", "quick"]
    details = cli("select", "--calibrate", *flags)["details"]
    accuracy, gain = {x["prompt"]: x["accuracy"] for x in details["comparison"]}, details["gain"]
    assert gain["mean"] == pytest.approx(accuracy["winner"] - accuracy["given"])
    assert gain["low"] < gain["mean"] < gain["high"]
