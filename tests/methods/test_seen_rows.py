"""No score is taken on a row whose label shaped the model."""

import json
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit import PVP, Data, PromptClassifier
from promptkit.data.corpus import Corpus
from promptkit.methods.shared.setup import prepare
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts
from promptkit.prompts.task import Task
from tests import stored
from tests.helpers import WORDS, read_csv, soft_labels, write_csv

TEMPLATE = "{text} It was {mask}."
ASKED = ["--template", TEMPLATE, "--label-words", "negative=terrible,positive=great"]


def retyped(rows):
    return [{**row, "text": row["text"].upper().replace(" ", "  ")} for row in rows]


@pytest.fixture
def files(demo):
    """train.csv has 8 labelled rows and 20 blank. leaky.csv is the 12 of clean.csv and those 8."""
    rows, clean = read_csv(demo / "train.csv"), read_csv(demo / "test.csv")[:12]
    labelled = [row for label in WORDS for row in [r for r in rows if r["label"] == label][:4]]
    blank = [{**row, "label": ""} for row in rows if row not in labelled][:20]
    write_csv("train.csv", labelled + blank)
    write_csv("clean.csv", clean)
    write_csv("leaky.csv", retyped(labelled) + clean)
    write_csv("copies.csv", retyped(labelled))
    return labelled


@pytest.mark.parametrize(
    "command",
    [
        ["train", *ASKED, "--updates", 2],
        ["train", "--method", "head", "--updates", 2],
        ["pet", *ASKED, "--updates", 1, "--student-updates", 1],
        ["ccs", *ASKED, "--pairs", 8],
        ["fit"],
    ],
    ids=["train", "head", "pet", "ccs", "fit"],
)
def test_a_command_and_evaluate_leave_out_the_labelled_rows(cli, tiny, files, command):
    command = [*command, "--data", "train.csv", "--model", tiny(), "--effort", "quick"]
    command += ["--embedder", tiny("bert")] * (command[0] == "fit")
    result = cli(*command, "--test", "leaky.csv", "--out", "run")
    clean = cli("evaluate", "run", "--data", "clean.csv")
    assert (clean["n_test"], clean["n_seen"]) == (12, 0)
    for scored in (result, cli("evaluate", "run", "--data", "leaky.csv")):
        assert (scored["n_test"], scored["n_seen"], scored["metrics"]) == (12, 8, clean["metrics"])
    shown = cli.text("evaluate", "run", "--data", "leaky.csv")
    assert "On 12 test rows, 8 left out as seen in training:" in shown
    assert "all 8 test rows" in cli.refuses("evaluate", "run", "--data", "copies.csv")
    empty = cli(*command, "--test", "copies.csv")
    assert "metrics" not in empty and "no score: all 8 test rows" in str(empty["warnings"])


def test_a_prompt_is_not_scored_on_the_rows_that_chose_it(cli, tiny, files):
    given = ["--model", tiny(), "--effort", "quick"]
    cli("search-labels", "--data", "train.csv", *ASKED, *given, "--keep", 2, "--out", "found")
    result = cli("zero-shot", "--data", "leaky.csv", "--pvps", "found", *given)
    assert (result["n_test"], result["n_seen"], len(result["predictions"])) == (12, 8, 20)
    promptkit.load("found").save("kept")
    PromptClassifier(promptkit.load("kept").pvp, tiny()).save("unfitted")
    for folder in ("found", "kept", "unfitted"):
        assert cli("evaluate", folder, "--data", "leaky.csv")["n_seen"] == 8, folder


def test_a_learning_curve_is_scored_on_rows_that_no_point_learnt(cli, tiny, files):
    command = ["advantage", "--data", "train.csv", *ASKED, "--model", tiny(), "--sizes", "4,8"]
    command += ["--updates", 1, "--effort", "quick", "--test"]
    assert "Test rows: 12, 8 left out" in cli.text(*command, "leaky.csv")
    assert "all 8 test rows" in cli.refuses(*command, "copies.csv")


def test_a_model_from_python_knows_its_rows_and_passes_them_on(cli, tiny, files):
    texts, labels = ([row[name] for row in files] for name in ("text", "label"))
    PromptClassifier(PVP(TEMPLATE, WORDS), tiny(), updates=1).fit(texts, labels).save("tuned")
    promptkit.fit(texts, labels, tiny(), embedder=tiny("bert"), effort="quick").save("fitted")
    promptkit.load("fitted").save("again")
    further = PromptClassifier(PVP(TEMPLATE, WORDS), "tuned", updates=1)
    further.fit(["Good soup", "Bad soup"], ["positive", "negative"]).save("further")
    assert further.labels_used_ == 10
    for folder in ("tuned", "fitted", "again", "further"):
        result = cli("evaluate", folder, "--data", "leaky.csv")
        assert (result["n_test"], result["n_seen"]) == (12, 8), folder


def test_no_test_row_is_in_the_pool_and_a_blank_row_can_be_tested_later(cli, tiny, files):
    blank = [{**row, "label": "positive"} for row in read_csv("train.csv")[8:]]
    write_csv("some.csv", retyped(blank[:5]))
    command = ["pet", "--data", "train.csv", *ASKED, "--model", tiny(), "--effort", "quick"]
    result = cli(*command, "--updates", 1, "--student-updates", 1, "--test", "some.csv")
    pool = {row["text"] for row in soft_labels(result["run"])}
    assert pool == {row["text"] for row in blank[5:]} and result["n_test"] == 5
    assert cli("evaluate", result["run"], "--data", write_csv("all.csv", blank))["n_test"] == 20


@pytest.mark.parametrize("archive", stored.ARCHIVES[:3], ids=lambda path: path.name)
def test_an_earlier_model_is_known_by_the_rows_that_it_holds(cli, archive, tmp_path):
    stored.unpack(archive, tmp_path)
    rows = len(read_csv("demo/train.csv"))
    for name in ("zero-shot", "demos", "fit", "labels", "train"):
        result = cli("evaluate", f"runs/{name}", "--data", "demo/train.csv")
        manifest = json.loads(Path("runs", name, "model", "promptkit.json").read_text())
        holds_rows = name in ("zero-shot", "demos") or manifest["kind"] == "fitted"
        seen = 6 * (holds_rows or "labels_behind" in manifest or "labelled_rows" in manifest)
        assert (result["n_test"], result["n_seen"]) == (rows - seen, seen), name
        assert ("does not record" in str(result["warnings"])) == (not seen), name


def test_an_earlier_searchs_rows_are_counted_once(tmp_path):
    stored.unpack(stored.HERE / "format-3.tar.xz", tmp_path)
    setup = prepare(Data("demo", k=3), Prompts(pvps="runs/labels"))
    assert setup.labels_used(setup.draw(promptkit.Run().seeds[0]).labelled) == 6


def test_a_class_that_only_the_test_file_has_is_wrong_and_named(cli, tiny, files):
    clean = read_csv("clean.csv")
    write_csv("more.csv", clean + [{"text": f"So so {n}", "label": "mixed"} for n in range(4)])
    command = ["fit", "--data", "train.csv", "--model", tiny(), "--embedder", tiny("bert")]
    command += ["--effort", "quick", "--metric", "f1", "--test"]
    plain, result = cli(*command, "clean.csv"), cli(*command, "more.csv")
    for scored in (result, cli("evaluate", result["run"], "--data", "more.csv")):
        assert scored["metrics"]["accuracy"] == pytest.approx(
            plain["metrics"]["accuracy"] * 12 / 16
        )
        assert scored["n_test"] == 16 and "not taught: 'mixed'" in str(scored["warnings"])
        assert "mixed" in {cell["label"] for cell in scored["diagnostics"]["confusion"]}
    first, second = (promptkit.load(run["run"]) for run in (plain, result))
    assert second.classes_.tolist() == list(WORDS)
    np.testing.assert_array_equal(first.predict_proba(["Fine."]), second.predict_proba(["Fine."]))
    write_csv("other.csv", [{"text": "A cat", "label": "cat"}])
    assert "'cat' is not one of" in cli.refuses("evaluate", result["run"], "--data", "other.csv")


def test_a_label_that_only_the_test_file_has_is_missed_among_several(cli, tiny):
    rows = [{"text": f"{label} {n}", "label": label} for label in ("a", "b", "a;b") for n in "xyz"]
    write_csv("test.csv", [{"text": "a new one", "label": "a;c"}])
    command = ["fit", "--data", write_csv("rows.csv", rows), "--label-separator", ";"]
    result = cli(*command, "--embedder", tiny("bert"), "--effort", "quick", "--test", "test.csv")
    assert result["metrics"]["accuracy"] == 0 and "'c'" in str(result["warnings"])


def test_a_sample_of_multirc_keeps_each_question_whole():
    task = Task.load("multirc")
    cells = ({"paragraph": "P", "question": f"Q{n // 4}", "answer": f"A{n}"} for n in range(40))
    rows = [Example(meta, task.fields) for meta in cells]
    corpus = Corpus(task, Data(max_test=10), {}, {"test": rows})
    questions = [row.field("question") for row in corpus.draw(1).test]
    assert len(questions) == 8 and len(set(questions)) == 2
    assert len(corpus.test_sample(rows, 3, 1)) == 3
