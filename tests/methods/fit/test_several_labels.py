import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import promptkit
from promptkit.selection.estimate import estimate
from tests.helpers import read_csv, write_csv
from tests.methods.fit.sheets import CLASSES, tickets

SETS = [sorted(labels) for size in (0, 1, 2) for labels in combinations(CLASSES, size)]


def rows(times, seed=0):
    def text(labels, seed):
        return " ".join(row["text"] for row in tickets(1, *labels or ["none"], seed=seed))

    return [
        {"text": text(labels, n + 99 * seed), "label": labels}
        for n, labels in enumerate(SETS * times)
    ]


def write_lines(path, content):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in content))
    return path


def test_lists_go_through_fit_predict_evaluate_and_the_report(cli, counting):
    train = [*rows(6), *({**row, "label": None} for row in rows(1, seed=1))]
    train[1]["label"] = ["login"]
    data = ["--data", write_lines("a.jsonl", train), "--test", write_lines("b.jsonl", rows(2, 2))]
    result = cli("fit", *counting, *data, "--out", "run")
    assert result["labels_used"] == 42 and result["estimate"]["micro_f1"] > 0.9
    assert result["metrics"]["micro_f1"] > 0.95 and result["metrics"]["macro_f1"] > 0.95
    assert [result["suspects"][0][key] for key in ("id", "suggested")] == [2, ["billing"]]
    assert cli("evaluate", "run", "--data", "b.jsonl")["metrics"] == result["metrics"]
    found = cli("predict", "run", "--data", "a.jsonl", "--output", "c.jsonl")["predictions"][42:]
    assert [row["labels"] for row in found] == SETS
    assert sum(found[-1]["probabilities"].values()) > 1.2
    filled = pd.read_json("c.jsonl", lines=True)
    assert filled["label"][43:].tolist() == SETS[1:] and filled["check"][1] == "yes"
    assert filled["label_source"].tolist() == ["given"] * 42 + ["predicted"] * 7
    assert cli("fit", *counting, "--data", "c.jsonl")["estimate"] == result["estimate"]
    assert "Expected micro-F1" in cli.text("fit", *counting, *data, "--out", "run")
    cli("report", "run")
    assert "expected micro-F1" in Path("run/report.html").read_text()


def test_cells_with_a_separator_are_read_and_filled_alike(cli, counting):
    train = [{**row, "label": " ; ".join(row["label"]).title() or "other"} for row in rows(6)]
    data = ["--data", write_csv("a.csv", [*train, *({**r, "label": ""} for r in rows(1, 1))])]
    assert "--label-separator ';'" in str(cli("fit", *counting, *data)["warnings"])
    cli("fit", *counting, *data, "--label-separator", ";", "--none-label", "other", "--out", "run")
    for _ in range(2):
        cli("predict", "run", *data, "--output", "b.csv")
    filled = [row["label"] for row in read_csv("b.csv")]
    assert filled[:42] == [row["label"] for row in train]
    assert filled[42:] == [";".join(labels).title() or "other" for labels in SETS]
    assert "all 42 test rows" in cli.refuses("evaluate", "run", "--data", "b.csv")


@pytest.mark.parametrize("command", ["train", "pet", "zero-shot", "search-templates", "ccs"])
def test_other_commands_refuse_them_by_name(cli, command):
    joined = [{**row, "label": "|".join(row["label"])} for row in rows(1)]
    for data in (
        [write_lines("a.jsonl", rows(1))],
        [write_csv("a.csv", joined), "--label-separator", "|"],
    ):
        assert "Several labels a row" in cli.refuses(command, "--data", *data)


@pytest.mark.parametrize("form", ["lists", "array", "frame"])
def test_python_answers_in_the_form_that_the_labels_came_in(counting, form):
    def shaped(content):
        lists = [row["label"] for row in content]
        frame = pd.DataFrame([{name: int(name in labels) for name in CLASSES} for labels in lists])
        return {"lists": lists, "array": frame.to_numpy(), "frame": frame}[form]

    texts, new = ([row["text"] for row in sheet] for sheet in (rows(6), rows(1, 1)))
    model = promptkit.fit(texts, shaped(rows(6)), embedder=counting[1], effort="quick")
    model.save("saved")
    for classifier in (model, promptkit.load("saved")):
        assert list(map(list, classifier.predict(new))) == (
            SETS if form == "lists" else np.array(shaped(rows(1))).tolist()
        )
    names = {"lists": sorted(CLASSES), "array": [0, 1, 2], "frame": list(CLASSES)}
    assert model.classes_.tolist() == names[form]


def test_the_estimate_by_hand():
    chances, marks = [[0.9, 0.6, 0.1], [0.2, 0.7, 0.1]], np.array([[1, 0, 0], [0, 1, 0]])
    found = estimate(np.log(chances), marks, "abc")
    assert (found["accuracy"], found["micro_f1"], found["recall"]) == (0.5, 0.8, {"a": 1, "b": 1})
    assert found["macro_f1"] == pytest.approx((1 + 2 / 3) / 3)
