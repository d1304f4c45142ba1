import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import promptkit
from promptkit.cli.main import main
from promptkit.models.local import checkpoint
from promptkit.prompts.sources import read_pvps
from promptkit.prompts.task import builtin_names
from tests.helpers import FAST, read_csv, write_csv

WORDS = ["--label-words", "negative=terrible,positive=great"]
NO_LOCAL_ROWS = {"cr", "subj", "snli", "dbpedia_14", "amazon_polarity", "yelp_polarity", "demo"}
NO_LOCAL_ROWS |= {"story_cloze", "statements", "mnli_mm", "demo_tickets"}


def choosing(tiny):
    """Every command that chooses, with flags that keep it small."""
    model, quick = ["--model", tiny(), "--k", 4], ["--effort", "quick"]
    generator = ["--generator", tiny("gap-filler"), "--beams", 6]
    return {
        "train": ["train", *model, *FAST],
        "search-templates": ["search-templates", *model, *generator, "--finalists", 2, *quick],
        "search-labels": ["search-labels", *model, "--finalists", 2, "--keep", 5, *quick],
        "autoprompt": ["search-templates", *model, "--method", "autoprompt", "--joint", *quick],
        "select": ["select", *model, "--learner", "in-context", "--top", 2, *quick],
        "demos": ["train", *model, *FAST, "--demos", "--embedder", tiny("bert"), *quick],
        "paper": ["train", *model, *FAST, "--batch-size", 4, "--effort", "paper"],
        "fit": ["fit", *model, "--embedder", tiny("bert")],
        "pet": ["pet", *model, *FAST, "--generations", 2, "--student-updates", 4, *quick],
        "petal": ["search-labels", *model, "--method", "petal", *quick],
        "ccs": ["ccs", *model, "--pairs", 16, *quick],
        "ccs-k0": ["ccs", *model, "--pairs", 16, *quick, "--k", 0],
    }


@pytest.mark.parametrize(
    "name",
    [
        "train",
        "search-templates",
        "search-labels",
        "autoprompt",
        "select",
        "demos",
        "paper",
        "fit",
        "pet",
        "petal",
        "ccs",
        "ccs-k0",
    ],
)
def test_shuffling_the_test_labels_changes_no_choice_and_no_prediction(cli, tiny, demo, name):
    def outcome():
        result = cli(*choosing(tiny)[name], "--data", demo, *(WORDS if name != "fit" else []))
        force = name.startswith("ccs")  # A probe of a random model finds nothing.
        answers = (
            name == "select" or promptkit.predict(result["run"], demo, force=force).predictions
        )
        return result["run"], [result["chosen"], result.get("candidates"), answers]

    first_run, first = outcome()
    rows = read_csv(demo / "test.csv")
    labels = random.Random(0).sample([row["label"] for row in rows], len(rows))
    write_csv(demo / "test.csv", [{**r, "label": x} for r, x in zip(rows, labels, strict=True)])
    second_run, second = outcome()
    assert first == second and first_run != second_run


@pytest.mark.parametrize(
    "name", ["train", "search-templates", "search-labels", "fit", "pet", "ccs"]
)
def test_a_finished_run_is_found_again_and_loads_no_weights(cli, tiny, name, monkeypatch):
    first = cli(*choosing(tiny)[name])
    saved = cli("evaluate", first["run"], "--data", promptkit.Task.load("demo").data)
    assert (saved["metrics"], saved["labels_used"]) == (first["metrics"], 8)
    monkeypatch.setattr(checkpoint, "read_weights", None)
    assert cli(*choosing(tiny)[name]) == first
    assert "Labels used: 8" in cli.text(*choosing(tiny)[name])


@pytest.mark.parametrize("task", builtin_names())
def test_every_task_runs_with_every_pvp(cli, tiny, task, request):
    spec = promptkit.Task.load(task)
    if task in NO_LOCAL_ROWS:
        rows = [
            {**dict.fromkeys(spec.fields, "Some text."), "label": label} for label in spec.labels
        ]
        data = write_csv("rows.csv", rows)
    else:
        folder = "fewglue/ReCoRD/train.jsonl" if task == "record" else task
        data = request.getfixturevalue("shared") / folder
    inputs = ["--task", task, "--data", data, "--model", tiny()]
    shown = cli("preview", *inputs, "--rows", 1)["details"]["pvps"]
    assert len(shown) >= 2 and all(pvp["rows"][0]["tokens"].count("<mask>") == 1 for pvp in shown)
    most = 2 if task == "record" else 12  # ReCoRD has a pass for each token of each candidate.
    result = cli("zero-shot", *inputs, "--max-test", most)
    assert result["n_test"] == (min(most, len(spec.labels)) if task in NO_LOCAL_ROWS else most)
    assert set(spec.metrics) <= set(result["metrics"])


def test_a_saved_run_predicts_the_same_in_a_new_process_after_a_move(cli, tiny, demo):
    cli("train", "--model", tiny(), *FAST, "--out", "run")
    here = cli("predict", "run", "--data", demo / "test.csv")["predictions"]
    Path("run").rename("moved")
    command = [sys.executable, "-m", "promptkit", "predict", "moved", "--data", demo, "--json"]
    there = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert there["predictions"] == here and [p["id"] for p in here] == list(range(1, 61))
    suffixes = {path.suffix for path in Path("moved").rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".jinja", ""}


def test_seeds_give_a_mean_and_each_its_own_model(cli, tiny):
    result = cli("train", "--model", tiny(), *FAST, "--seeds", "1,2", "--k", 2)
    accuracies = [seed["metrics"]["accuracy"] for seed in result["seeds"]]
    assert result["metrics"]["accuracy"] == pytest.approx(np.mean(accuracies))
    assert result["metrics_sd"]["accuracy"] == pytest.approx(np.std(accuracies))
    alone = cli("train", "--model", tiny(), *FAST, "--seed", 2, "--k", 2)
    scores = [promptkit.load(r["run"]).predict_proba(["Fine"]) for r in (*result["seeds"], alone)]
    assert np.array_equal(scores[1], scores[2]) and not np.array_equal(scores[0], scores[1])


def test_other_settings_need_overwrite_which_spares_the_users_files(cli, tiny):
    command = ["train", "--model", tiny(), "--out", "run"]
    cli(*command, "--updates", 1)
    Path("run/notes.txt").write_text("mine")
    assert "options.updates" in cli.refuses(*command, "--updates", 0)
    result = cli(*command, "--updates", 0, "--overwrite")
    assert result["labels_used"] == 0 and "0 updates read 0" in result["warnings"][0]
    assert Path("run/notes.txt").read_text() == "mine"
    record = json.loads(Path("run/run.json").read_text())
    assert record["format_version"] == 1 and record["results"]["chosen"]["updates"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--template", "{txt} {mask}"], "Try {text}"),
        (["train", "--template", "{text}"], "no slot"),
        (["train", "--label-words", "negative=bad,postive=good"], "Did you mean 'positive'"),
        (["train", "--label-words", "bad,good"], "LABEL=WORD"),
        (["train", "--k", 0], "--k 0"),
        (["train", "--k", 99], "has 70"),
        (["train", "--seed", 1, "--seeds", "1,2"], "not both"),
        (["train", "--task", "sst"], "Did you mean sst"),
        (["train", "--data", "missing.csv"], "no file"),
        (["train", "--chat"], "causal"),
        (["zero-shot", "--max-test", 0], "1 or more"),
        (["zero-shot", "--output", "out.doc"], "must end in"),
        (["search-templates", "--criterion", "aic"], "'cv', 'mdl'"),
        (["ccs", "--pairs", 0], "4 or more"),
        (["ccs", "--task", "stsb", "--data", "pairs.csv"], "regression"),
    ],
)
def test_mistakes_stop_before_any_weights_load(cli, tiny, monkeypatch, arguments, message):
    write_csv("pairs.csv", [{"sentence1": "a", "sentence2": "b", "label": 1.5}])
    folder = tiny()
    monkeypatch.setattr(checkpoint, "read_weights", None)
    assert message in cli.refuses(*arguments, "--model", folder)
    assert not Path("runs").exists()


def test_predict_fills_the_blanks_and_changes_nothing_else(cli, tiny):
    run = cli("train", "--model", tiny(), *FAST)["run"]
    texts = ["Good, really", "Bad", "", "Fine"]
    rows = [
        {"ID": f"00{n}", "Text": text, "Label": label}
        for n, (text, label) in enumerate(zip(texts, ["1", "", "", "0"], strict=True))
    ]
    write_csv("sheet.csv", rows)
    result = cli("predict", run, "--data", "sheet.csv", "--output", "filled.csv")
    answers, filled = result["predictions"], read_csv("filled.csv")
    assert [(r["ID"], r["Text"]) for r in filled] == [(r["ID"], r["Text"]) for r in rows]
    guess = str(["negative", "positive"].index(answers[1]["label"]))
    assert [r["Label"] for r in filled] == ["1", guess, "", "0"]
    assert [r["label_source"] for r in filled] == ["given", "predicted", "unanswered", "given"]
    assert answers[2] == {"id": "002", "label": None, "probabilities": {}}
    assert {filled[1]["predicted_label"], filled[1]["second_choice"]} == {"negative", "positive"}
    assert filled[1]["check"] == filled[2]["check"] == "yes" and "line 4" in result["warnings"][0]
    assert "input" in cli.refuses("predict", run, "--data", "sheet.csv", "--output", "./sheet.csv")


def test_skipped_rows_are_counted_beside_the_score(cli, tiny, demo):
    rows = read_csv(demo / "test.csv")
    write_csv("rows.csv", [{**row, "lang": "en" if n % 3 else "fr"} for n, row in enumerate(rows)])
    Path("p.yaml").write_text("template: '{text} {mask}'\nwhen: {lang: en}")
    command = ["zero-shot", "--data", "rows.csv", "--pvps", "p.yaml", *WORDS, "--model", tiny()]
    assert "On 40 test rows, 20 skipped" in cli.text(*command)


def test_a_search_writes_what_train_and_ccs_read(cli, tiny):
    result = cli(*choosing(tiny)["search-templates"], "--criterion", "mdl", "--out", "found")
    candidates = result["candidates"]
    assert [c["ranked_by"] for c in candidates[:3]] == ["fine-tuned", "fine-tuned", "calibrated"]
    assert {c["source"] for c in candidates} == {"given", "t5"}
    templates = [c["template"] for c in candidates]
    assert [p.template for p in read_pvps("found")] == templates
    assert len(set(templates)) == len(templates)
    chosen = cli(*choosing(tiny)["train"], "--pvps", "found/pvps.yaml")["chosen"]
    assert chosen["template"] == templates[0]
    assert cli(*choosing(tiny)["ccs"], "--pvps", "found")["chosen"]["templates"][0] in templates[:2]


def test_a_search_that_finds_nothing_says_why(cli, tiny):
    command = ["search-templates", "--model", tiny(), "--beams", 1, "--k", 2]
    assert "finished no template" in cli.refuses(*command, "--generator", tiny("t5"))
    assert "takes a T5" in cli.refuses(*command, "--generator", tiny("gpt2"))


@pytest.mark.parametrize("name", ["train", "search-templates", "ccs"])
def test_a_python_pvp_works_in_every_command(cli, tiny, demo, name):
    Path("mine.py").write_text(
        "from promptkit import PVP\n\nclass Mine(PVP):\n"
        "    VERBALIZER = {'0': ['bad'], '1': ['good']}\n"
        "    def get_parts(self, example):\n"
        "        end = '!' if len(example.text_a) > 40 else '.'\n"
        "        return [self.shortenable(example.text_a), self.mask, end], []\n"
    )
    result = cli(*choosing(tiny)[name], "--pvps", "mine.py:Mine")
    assert result["chosen"]["label_words"] == {"negative": ["bad"], "positive": ["good"]}
    again = cli("evaluate", result["run"], "--data", demo, "--pvps", "mine.py:Mine")
    assert again["metrics"] == result["metrics"]


def test_ccs_reports_controls_and_that_a_random_model_holds_nothing(cli, tiny):
    result = cli(*choosing(tiny)["ccs"], "--model", tiny("t5"), "--k", 8)
    assert set(result["controls"]) == {
        "random",
        "tpc",
        "zero_shot",
        "zero_shot_calibrated",
        "supervised",
    }
    assert result["labels_used"] == 16 and result["details"]["pairs"] == 16
    assert result["details"]["control_labels_used"] == {"supervised": 32}
    assert result["details"]["uninformative_layers"] == [0] and result["chosen"]["layer"] > 0
    assert any("Nothing was found" in warning for warning in result["warnings"])


def test_ccs_answers_a_file_with_no_labels_and_three_classes(cli, tiny, demo):
    write_csv("texts.csv", [{"text": row["text"]} for row in read_csv(demo / "test.csv")])
    words = ["--label-words", "a=bad,b=good,c=great", "--template", "{text} It was {mask}"]
    result = cli("ccs", "--data", "texts.csv", *words, "--model", tiny("gpt2"))
    assert result["labels_used"] == 0 and "metrics" not in result
    assert result["chosen"]["sign_from"] == "zero-shot agreement"
    assert result["details"]["uninformative_layers"] == [0]
    probe = promptkit.load(result["run"]).set_params(force=True)
    alone = probe.predict_proba([read_csv("texts.csv")[7]["text"]])
    together = list(result["predictions"][7]["probabilities"].values())
    assert len(result["predictions"]) == 60
    np.testing.assert_allclose(alone[0], together, atol=1e-3)


def test_importing_and_help_load_no_slow_library():
    code = (
        "import sys, promptkit; from promptkit.cli.main import main;"
        "promptkit.PVP, promptkit.train; main(['train', '--help'], standalone_mode=False);"
        "slow = {'torch', 'transformers', 'pandas', 'scipy', 'sklearn', 'matplotlib'};"
        "assert not slow & set(sys.modules)"
    )
    assert "--updates" in subprocess.check_output([sys.executable, "-c", code], text=True)
    assert all(getattr(promptkit, name) for name in promptkit.__all__)


@pytest.mark.real
def test_a_sample_of_the_published_zero_shot_figure(cli, shared):
    """These are the answers of the code that gets 678 of all 872 rows right."""
    template = ["--template", "{sentence} It was {mask}.", "--max-test", 100]
    result = cli("zero-shot", "--task", "sst2", "--data", shared / "sst2", *template, *WORDS)
    positive = [row["probabilities"]["positive"] for row in result["predictions"]]
    assert (result["n_test"], result["metrics"]["accuracy"]) == (100, 0.78)
    assert sum(positive) == pytest.approx(67.9616, abs=0.01)


def test_a_console_that_cannot_show_a_text_gets_its_escape(tiny):
    write_csv("rows.csv", [{"text": "好", "label": label} for label in ("good", "bad")])
    arguments = ["preview", "--data", "rows.csv", "--model", str(tiny())]
    result = CliRunner(charset="cp1252").invoke(main, arguments, catch_exceptions=False)
    assert "\\u597d" in result.stdout
