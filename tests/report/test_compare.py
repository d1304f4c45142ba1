"""Each test row's result is kept, and two runs are compared by those."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit import Data, InputError, Model, Run, Task
from promptkit.data.targets import NO_ANSWER
from promptkit.methods.shared.row_results import classified_rows
from promptkit.models import backends
from promptkit.prompts.example import Example
from promptkit.selection.paired import paired_gain
from tests import stored
from tests.helpers import WORDS, read_csv, write_csv
from tests.methods.optimize import scripted
from tests.models.test_backends import BIASED, RIGHT, WordCounter

ROWS = [
    {"id": f"r{n}", "text": f"Secret{n} was {word}", "title": "Soup", "label": label}
    for n, (label, word) in enumerate([*WORDS.items()] * 15)
]


@pytest.fixture
def scored(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "local", WordCounter)

    def run(out, pvp=RIGHT, rows=ROWS, seeds=(42,), **options):
        data = Data(write_csv(f"{out[0]}.csv", rows), metrics=["macro_f1"], **options)
        return promptkit.zero_shot(data, pvp, "counter", run=Run(out, seeds))

    return run


@pytest.mark.parametrize(
    "command",
    [
        "train --updates 1 --seeds 1,2",
        "pet --updates 1 --student-updates 1 --pool 4 --no-baseline",
        "fit --embedder {bert}",
        "search-labels --keep 2",
        "select",
        "ccs --pairs 4",
    ],
)
def test_every_method_keeps_its_rows(cli, tiny, command):
    small = ["--model", tiny(), "--k", 2, "--max-test", 6, "--effort", "quick", "--out", "run"]
    result = cli(*command.format(bert=tiny("bert")).split(), *small)
    assert "row_results" not in str(result) + Path("run/run.json").read_text()
    assert "row_results.json" in Path("run/.promptkit-written").read_text()
    seeds = promptkit.report_runs("run").to_frame("row_results").groupby("seed")
    for (seed, rows), reported in zip(seeds, result.get("seeds", [result]), strict=True):
        assert (seed, len(rows)) == (reported["seed"], 6)
        assert (rows.truth == rows.answer).mean() == pytest.approx(reported["metrics"]["accuracy"])
        np.testing.assert_allclose(rows.p_negative + rows.p_positive, 1, atol=1e-5)


def test_rows_come_back_from_a_finished_run_and_hold_no_text(scored):
    first = scored("a", seeds=[1, 2], max_test=5)
    frame, truths = first.to_frame("row_results"), {row["id"]: row["label"] for row in ROWS}
    assert frame.truth.tolist() == [truths[name] for name in frame.id]
    assert frame.id[:5].tolist() == [row["id"] for row in first.predictions] != [*frame.id[5:]]
    assert "Secret" not in Path("a/row_results.json").read_text()
    assert scored("a", seeds=[1, 2], max_test=5).row_results == first.row_results
    Path("a/row_results.json").write_text("{")
    assert promptkit.report_runs("a").details["file"]
    assert scored("a", seeds=[1, 2], max_test=5).row_results == first.row_results


def test_rows_of_every_status_and_kind_of_task():
    task = Task("rows", ("text",), ("b", "a"))
    rows = [Example({"text": "x"}, ("text",), "b", 0.25, ("b", "a"), n) for n in range(1, 6)]
    rows[-1] = rows[-1].unlabelled()
    log_probs = np.array([np.log([0.6, 0.7]), [NO_ANSWER] * 2, [np.nan] * 2, [0, -9], [0, -9]])

    def kept(task, *keys):
        entries = classified_rows(rows, log_probs, np.arange(5) == 3, task, [{"m": 1}, {"m": 0}])
        return [[entry[key] for key in keys] for entry in entries]

    assert kept(task, "id", "status", "answer", "metrics") == [
        [1, "answered", "a", {"m": 1}],
        [2, "unanswered", None, {"m": 0}],
        [3, "skipped", None, {}],
        [4, "seen", "b", {}],
    ]
    both = ["a", "b"]
    assert kept(replace(task, multi_label=True), "truth", "answer")[:2] == [
        [both] * 2,
        [both, None],
    ]
    assert kept(replace(task, range=(0, 2)), "truth", "answer")[0] == pytest.approx([0.25, 1.4])


def test_the_difference_is_the_same_everywhere(cli, scored):
    a, b = scored("a"), scored("b", BIASED, ROWS[::-1], text_columns=["text", "title"])
    gain = paired_gain(np.ones(30), np.arange(30) % 2)
    assert promptkit.compare(a, "b").details["gain"] == pytest.approx(gain)
    assert promptkit.compare("b", a).details["gain"]["high"] == pytest.approx(-gain["low"])
    by_metric = promptkit.compare(a, b).to_frame().set_index("metric")["mean"].to_dict()
    assert by_metric == pytest.approx({name: 1 - score for name, score in b.metrics.items()})
    assert cli("report", "a", "b")["details"]["gain"] == pytest.approx(gain)
    assert "a less b, in accuracy: +0.5000 (90% interval +0.3" in cli.text("report", "a", "b")
    assert f">{gain['low']:.4g}</td>" in Path("a/report.html").read_text()
    assert "On 30 test rows, a is ahead of b in accuracy" in Path("a/report.html").read_text()
    lines = list(csv.DictReader(io.StringIO(cli.text("report", "a", "b", "--table", "csv"))))
    assert [line["first_run"] for line in lines] == ["", "", "a", "a"]
    figures = [float(lines[2][key]) for key in ("difference", "low", "high", "p_value")]
    assert figures == pytest.approx(list(gain.values()))
    latex = cli.text("report", "a", "b", "--table", "latex")
    assert f"$+0.500$ [${gain['low']:+.3f}$" in latex
    assert {line.count("&") for line in latex.splitlines()} == {0, 10}
    again = promptkit.evaluate("b", Data("a.csv", text_columns=["text", "title"]))
    assert promptkit.compare(a, again).details["gain"] == pytest.approx(gain)


def test_seeds_may_differ_unless_they_draw_the_rows(cli, scored):
    whole = promptkit.compare(scored("a", seeds=[1, 2]), scored("b", BIASED, seeds=[3]))
    assert whole.details["gain"]["mean"] == 0.5 and whole.to_frame().seeds[0] == [2, 1]
    sampled = scored("c", seeds=[1, 2], max_test=10)
    one, two = (scored(f"d{seed}", BIASED, seeds=[seed], max_test=10) for seed in (1, 2))
    with pytest.raises(InputError, match="different rows.*same number and --seeds"):
        promptkit.compare(sampled, one)
    details = cli("report", "c", "d2", "d1")["details"]
    assert details["tables"]["differences"][0]["b"] == "d2 + d1"
    expected = 1 - (one.metrics["accuracy"] + two.metrics["accuracy"]) / 2
    assert details["gain"]["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS[1:], "30 and 29, with 29 in common"),
        ([*ROWS, ROWS[0]], "30 and 31, with 30 in common"),
        ([{**row, "text": f"Other {row['text']}"} for row in ROWS], "with 0 in common"),
        ([{**ROWS[0], "label": "positive"}, *ROWS[1:]], "right answer to 1 of their 30"),
    ],
)
def test_other_rows_get_no_difference_but_still_a_report(cli, scored, rows, cause):
    with pytest.raises(InputError, match=cause):
        promptkit.compare(scored("a"), scored("b", rows=rows))
    result = cli("report", "a", "b")
    assert "gain" not in result["details"] and cause in result["warnings"][0]
    assert cause in Path("a/report.html").read_text()
    cli("report", "a", "b", "--table", "csv", "--output", "table.csv")
    assert "difference" not in read_csv("table.csv")[0]


def test_an_earlier_releases_run_says_how_to_get_its_rows(tmp_path):
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    with pytest.raises(InputError, match="runs/train has no results by row.*--overwrite"):
        promptkit.compare("runs/train", "runs/ccs")


def test_written_answers(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "served", scripted.backend(scripted.follows_rules))
    train = scripted.write_rows("train.jsonl", scripted.tickets(32))
    data = Data(train, test=scripted.write_rows("test.jsonl", scripted.tickets(30, 100)))
    model = Model("m", endpoint="http://unused")

    def run(out, prompt, metric="exact"):
        return promptkit.optimize(data, prompt, model, metric=metric, run=Run(out, effort="quick"))

    a = run("a", " ".join(rule for _, rule in scripted.RULES.values()))
    b = run("b", scripted.PROMPT)
    frame = b.to_frame("row_results")
    assert frame.score.tolist() == (frame.truth == frame.answer).tolist() and len(frame) == 30
    comparison = promptkit.compare(a, b)
    assert comparison.details["gain"]["mean"] == pytest.approx(1 - b.metrics["score"])
    assert "a has one seed" in comparison.warnings[0]
    with pytest.raises(InputError, match="same --metric"):
        promptkit.compare(a, run("c", scripted.PROMPT, "token-f1"))
