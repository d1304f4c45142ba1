"""Sheets as people have them: rare classes, strays, mistakes, and many blank rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit
from promptkit.data.descriptions import read_descriptions
from promptkit.methods.fit import readings, recipe
from promptkit.methods.fit.memory import Memory
from promptkit.methods.fit.pool import pseudo_labels
from tests.helpers import read_csv, write_csv
from tests.methods.fit.sheets import CLASSES, WORDS, tickets


def accuracy(cli, run, rows):
    return cli("evaluate", run, "--data", write_csv("test.csv", rows))["metrics"]["accuracy"]


def test_the_blank_rows_teach_words_that_no_labelled_row_has(cli, counting):
    seen = {"1": "red apple", "2": "blue ocean"}
    new = {"1": "crisp orchard", "2": "salty waves"}
    rows = [{"text": f"{seen[n]} {k}{k}", "label": n} for n in seen for k in "abc"]
    blanks = [{"text": f"{seen[n]} {seen[n]} {new[n]}", "label": ""} for n in seen] * 15
    test = [{"text": new[n], "label": n} for n in new]
    command = ["fit", *counting, "--data", write_csv("a.csv", rows)]
    assert cli(*command, "--out", "alone")["chosen"]["learners"] == {"frozen blend": 1}
    result = cli(*command, "--unlabeled", write_csv("b.csv", blanks), "--out", "run")
    assert result["chosen"]["learners"]["blank rows"] > 0.2 and result["labels_used"] == 6
    assert accuracy(cli, "alone", test) < accuracy(cli, "run", test) == 1


def test_guesses_keep_an_uneven_mix_of_few_classes():
    logits = np.eye(2)[[0] * 90 + [1] * 10]
    assert pseudo_labels(logits, np.eye(2)).mean(axis=0) == pytest.approx([0.9, 0.1], abs=0.01)


def test_classes_with_one_row_or_none_are_answered(cli, counting):
    Path("d.yaml").write_text(f"Login: {WORDS['login']}")
    rows = [*tickets(5, "billing", "none"), *tickets(1, "shipping"), *tickets(9, label="")]
    data = ["--data", write_csv("a.csv", rows), "--descriptions", "d.yaml", "--out", "run"]
    result = cli("fit", *counting, *data)
    assert list(result["estimate"]["recall"]) == ["billing", "none", "shipping"]
    assert "one labelled row has shipping" in str(result["warnings"])
    assert "No labelled row has Login" in str(result["warnings"])
    assert accuracy(cli, "run", tickets(5, seed=1)) == 1


@pytest.mark.parametrize("labelled", [0, 1, 2, 3])
def test_descriptions_alone_make_a_classifier(cli, counting, labelled):
    Path("d.json").write_text(json.dumps({name: WORDS[name] for name in CLASSES}))
    rows = [*tickets(1)[:labelled], *tickets(8, label="", seed=2)]
    rows = rows if labelled else [{"text": row["text"]} for row in rows]
    command = ["fit", *counting, "--data", write_csv("a.csv", rows), "--descriptions", "d.json"]
    result = cli(*command, "--out", "run")
    assert result["labels_used"] == labelled and ("estimate" in result) == bool(labelled)
    assert ("no estimate" in cli.text(*command, "--out", "run")) == (not labelled)
    assert accuracy(cli, "run", tickets(5, seed=1)) == 1
    assert promptkit.load("run").classes_.tolist() == sorted(CLASSES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.yml", "late: It is late\nno: Not, at all"),
        ("d.json", '{"late": "It is late", "no": "Not, at all"}'),
        (
            "d.json",
            '[{"Name": "late", "Meaning": "It is late"}, {"Name": "no", "Meaning": "Not, at all"}]',
        ),
        ("d.csv", "Our labels\n\nDescription;Category\nIt is late;late\n;\nNot, at all;no\n"),
        ("d.tsv", "label\ttext\nlate\tIt is late\nno\tNot, at all\n"),
    ],
)
def test_descriptions_are_read_as_people_save_them(name, content):
    Path(name).write_text(content)
    assert read_descriptions(name) == {"late": "It is late", "no": "Not, at all"}


def test_a_class_that_nothing_explains_is_refused(cli, counting):
    command = [
        "fit",
        *counting,
        "--data",
        write_csv("a.csv", tickets(2)),
        "--descriptions",
        "d.yml",
    ]
    for content, message in {
        "7: ''": "says nothing",
        "a: x\nA: y": "twice",
        "- a": "lines",
    }.items():
        Path("d.yml").write_text(content)
        assert message in cli.refuses(*command)


@pytest.mark.parametrize("strays", [0, 4])
def test_strays_get_the_none_label_and_are_not_a_class(cli, counting, strays):
    rows = [*tickets(8), *tickets(strays, "none", label="None Of These")]
    data = ["--data", write_csv("a.csv", rows), "--none-label", "None Of These"]
    assert cli("fit", *counting, *data, "--out", "run")["labels_used"] == len(rows)
    model = promptkit.load("run")
    assert set(model.predictor_.frozen.task.labels) == set(CLASSES)
    assert model.predict(["an unheard remark", "locked account reset password"]).tolist() == [
        "None Of These",
        "login",
    ]
    test = [*tickets(5, seed=1), *tickets(5, "none", label="none of these", seed=1)]
    assert accuracy(cli, "run", test) >= 0.9


@given(st.lists(st.floats(0, 1), min_size=4, max_size=60), st.lists(st.floats(0, 1), max_size=9))
def test_the_cut_keeps_most_rows_that_have_a_class(usual, strays):
    empty, usual = Memory(np.zeros((0, 1)), []), np.array(usual)
    assert (empty.with_cut(usual, np.array([])).inlier_logit(usual) >= 0).mean() >= 0.94
    assert empty.with_cut(usual, np.array(strays)).cut <= max(usual.max(), 0) + 1e-9


def test_the_sheet_marks_strays_and_suspects_and_names_a_similar_row(cli, counting):
    rows = [*tickets(8), *tickets(7, label="", seed=1), *tickets(9, "none", label="")]
    rows[3]["label"] = "login"
    rows = [{"id": f"t{number}", **row} for number, row in enumerate(rows)]
    rows[0]["text"] = f"=1+1 {rows[0]['text']}"
    result = cli("fit", *counting, "--data", write_csv("a.csv", rows), "--out", "run")
    suspect = {"id": "t3", "given": "login", "suggested": "billing", "text": rows[3]["text"]}
    assert result["suspects"][0] == suspect
    assert result["details"]["blank_rows"]["unlike"] >= 0.3
    assert "unlike anything labelled" in str(result["warnings"])
    for _ in range(2):  # Our own output holds no correction, so it may be replaced.
        cli("predict", "run", "--data", "a.csv", "--output", "b.csv", "--check", 0)
    filled, by_id = read_csv("b.csv"), {row["id"]: row for row in rows[:24]}
    assert (filled[3]["check"], filled[3]["predicted_label"]) == ("yes", "billing")
    assert {row["check"] for row in filled[45:]} == {"yes"}
    assert sum(row["check"] == "yes" for row in filled[:45]) < 8
    for row in filled[:45]:
        similar = by_id[row["similar_id"]]
        assert similar["id"] != row["id"] and not row["similar_text"].startswith("=")
        assert row["similar_text"].endswith(similar["text"])
        assert set(similar["text"].split()) & set(row["text"].split())
    assert cli("fit", *counting, "--data", "b.csv")["estimate"] == result["estimate"]
    cli("report", "run")
    page = Path("run/report.html").read_text()
    assert all(text in page for text in ("Recall", "get confused", "Suspects", rows[3]["text"]))


def test_every_row_of_a_large_sheet_is_used_with_no_folds(cli, counting, monkeypatch):
    for module in (readings, recipe):
        monkeypatch.setattr(module, "FEW_ROWS", 20)
    result = cli("fit", *counting, "--data", write_csv("a.csv", tickets(150)), "--out", "run")
    assert result["labels_used"] == 450 and result["estimate"]["accuracy"] == 1
    assert not list(Path("run").glob("trials/*/estimating/*"))


def test_python_takes_blanks_descriptions_and_a_none_label(counting):
    frame = pd.DataFrame([*tickets(6, "billing", "shipping"), *tickets(9, label="")])
    frame["kind"] = frame.pop("label").map({"billing": 1, "shipping": 2}).astype("Int64")
    settings = {"embedder": counting[1], "effort": "quick", "none_label": -1}
    model = promptkit.fit(frame, "kind", descriptions={3: WORDS["login"]}, **settings)
    model.save("saved")
    for classifier in (model, promptkit.load("saved")):
        texts = [WORDS["login"], WORDS["billing"], "an unheard remark"]
        assert classifier.predict(texts).tolist() == [3, 1, -1] and classifier.suspects_ == []
