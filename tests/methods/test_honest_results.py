"""A result counts all its labels, and says what it left out and when its model has collapsed."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import promptkit
from promptkit import Data, InputError, Run
from promptkit.feedback import collect_warnings
from promptkit.methods.shared import collapse
from promptkit.methods.shared.setup import prepare
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts
from promptkit.runs.trials import Trials
from tests import stored
from tests.helpers import read_csv, write_csv


def warned(result):
    return " ".join(result["warnings"])


def drawn(*seeds):
    setup = prepare(Data(k=2), Prompts())
    return len({row.text for seed in seeds for row in setup.draw(seed).labelled})


def test_a_prompt_carries_the_labels_behind_it(cli, tiny):
    small = ["--model", tiny(), "--max-test", 2, "--effort", "quick"]
    cli("select", *small, "--k", 2, "--seed", 1, "--out", "found")
    small += ["--pvps", "found"]
    assert cli("zero-shot", *small)["labels_used"] == 4
    result = cli("train", *small, "--k", 2, "--updates", 1, "--seeds", "1,2")
    assert [seed["labels_used"] for seed in result["seeds"]] == [4, drawn(1, 2)] == [4, 8]
    manifest = json.loads(Path(result["run"], "seeds/2/model/promptkit.json").read_text())
    assert result["labels_used"] == manifest["labels_used"] == 8
    small += ["--k", 2, "--seed", 2]
    assert cli("search-labels", *small, "--keep", 2, "--out", "words")["labels_used"] == 8
    assert cli("ccs", *small, "--pairs", 4)["labels_used"] == 8
    pet = ["pet", *small, "--updates", 1, "--student-updates", 1, "--pool", 4, "--no-baseline"]
    assert cli(*pet, "--pvps", "words", "--seed", 3)["labels_used"] == drawn(1, 2, 3)
    pvp, run = promptkit.load("words").pvp, Run("again")
    assert promptkit.zero_shot(Data(max_test=2), pvp, tiny(), run=run).labels_used == 8


def test_tables_keep_warnings_and_an_old_prompt_says_what_is_uncounted(cli, tmp_path):
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    runs = ["runs/ccs", "runs/dapt"]
    result = cli("report", *runs, "--table", "csv")
    rows = list(csv.DictReader(io.StringIO(result["details"]["text"])))
    assert "Nothing was found" in rows[0]["warnings"] and "1 of 2 runs" in warned(result)
    assert "Nothing was found" in cli.text("report", *runs, "--table", "latex")
    shown = cli("preview", "--pvps", "runs/labels", "--model", "roberta")
    assert "labels_used leaves them out" in warned(shown)


def test_what_is_left_out_is_counted(cli, tiny, demo):
    rows = read_csv(demo / "test.csv")[:6]
    write_csv(demo / "test.csv", [{**rows[0], "label": ""}, *rows[1:]])
    Path("three.yaml").write_text("['{text} {mask}', '{mask} {text}', '{text} So {mask}']")
    given = ["--data", demo, "--model", tiny(), "--pvps", "three.yaml", "--effort", "quick"]
    for command in (["zero-shot"], ["train", "--updates", 1, "--k", 2]):
        messages = warned(cli(*command, *given))
        assert "first 1 of 3 PVPs" in messages and "1 of the 6 test rows have no label" in messages
    assert "PVPs" not in warned(cli("zero-shot", *given, "--top", 1, "--out", "first"))
    assert "first 2 of 3 PVPs" in warned(cli("ccs", *given, "--k", 2, "--pairs", 4))


def test_a_collapsed_model_is_not_saved_in_silence(cli, tiny):
    rows = [{"text": "The same", "label": label} for label in ("bad", "good") * 8]
    given = ["--data", write_csv("rows.csv", rows), "--model", tiny(), "--effort", "quick"]
    for command in (
        ["zero-shot"],
        ["train", "--updates", 1],
        ["search-labels", "--keep", 2],
        ["fit", "--embedder", tiny("bert")],
        ["pet", "--k", 2, "--updates", 1, "--student-updates", 1],
    ):
        assert "predicts only 1 of 2 classes" in warned(cli(*command, *given)), command


@pytest.mark.parametrize(("learnt", "warnings"), [(21, 0), (19, 0), (2, 2)])
def test_a_student_that_learnt_few_of_its_teachers_classes(learnt, warnings):
    task = promptkit.Task("rows", ("text",), tuple(f"class {n}" for n in range(21)))
    pool = [Example({"text": str(n)}, ("text",)) for n in range(210)]

    def student(rows):
        return np.eye(21)[[int(row.text) % 21 % learnt for row in rows]]

    with collect_warnings() as messages:
        collapse.check_student(task, Trials(), pool, np.eye(21)[np.arange(210) % 21], student)
        collapse.check(task, Trials(), pool, student, "")
    assert len(messages) == warnings and all(
        re.search("2 of (their )?21 classes", s) for s in messages
    )


def test_the_students_rate_is_named(cli):
    assert "--student-learning-rate must" in cli.refuses("pet", "--student-learning-rate", 2)


@pytest.mark.parametrize(
    "name",
    [
        "preview",
        "zero_shot",
        "train",
        "fit_data",
        "search_templates",
        "search_labels",
        "select",
        "pet",
        "advantage",
        "ccs",
        "ccs_study",
        "detox",
        "audit_crows_pairs",
        "audit_stereoset",
        "audit_hate_speech",
        "audit_toxicity",
        "audit_corpus",
        "audit_dialogue",
    ],
)
def test_a_frame_says_what_to_pass_and_a_path_is_read(name):
    function = getattr(promptkit, name)
    with pytest.raises(InputError, match="DataFrame.*to_csv"):
        function(pd.DataFrame({"text": ["a", "b"]}))
    with pytest.raises(InputError, match="absent.csv|folder of ETHOS"):
        function("absent.csv")
