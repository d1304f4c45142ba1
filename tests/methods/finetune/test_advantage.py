from pathlib import Path

import pytest

from promptkit.prompts.stock import null_words
from promptkit.selection.advantage import Point, advantage
from tests.helpers import write_csv

PUBLISHED = {
    "mnli": (3506, 536),
    "boolq": (752, 46),
    "cb": (90, 2),
    "copa": (288, 242),
    "rte": (282, 34),
    "wic": (-424, 74),
    "wsc": (281, 137),
}


@pytest.mark.parametrize("task", PUBLISHED)
def test_the_published_advantages(cli, shared, task):
    result = cli("advantage", "--curves", shared / "data_advantage" / f"{task}.csv")
    assert result["advantage"] == pytest.approx(PUBLISHED[task][0], rel=0.01)
    if task not in ("copa", "wsc"):  # Their published errors do not follow from their curves.
        assert result["error"] == pytest.approx(PUBLISHED[task][1], rel=0.05, abs=1)
    assert Path(result["details"]["plot"]).read_bytes().startswith(b"\x89PNG")


def points(method, scores):
    return [Point(method, size, "0", score) for size, score in scores.items()]


def test_straight_curves_by_hand():
    gap = advantage(points("prompt", {10: 0.6, 110: 0.8}), points("head", {10: 0.5, 110: 0.7}))
    assert (gap.rows, gap.error, gap.window) == (pytest.approx(50), None, (0.6, 0.7))


def test_curves_that_never_meet_give_a_bound(cli):
    Path("c.csv").write_text(
        "Method;Size;Seed;Score\nHead;10;0;0,5\nHead;40;0;0,6\nPrompt;10;0;0,8\nPrompt;40;0;0,9"
    )
    assert "30 rows (a bound)" in cli.text("advantage", "--curves", "c.csv")
    assert "trains nothing" in cli.refuses("advantage", "--curves", "c.csv", "--k", 4)


def test_trained_curves_give_the_same_advantage_when_read_back(cli, tiny):
    flags = ["--model", tiny(), "--updates", 3, "--learning-rate", 0.01, "--max-test", 20]
    result = cli("advantage", *flags, "--sizes", "4,12", "--seeds", "1,2", "--null")
    curves = result["details"]["curves"]
    assert len(curves) == 12 and len(result["details"]["comparisons"]) == 3
    assert 12 <= result["labels_used"] <= 24 and result["n_test"] == 20
    alone = cli("train", *flags, "--total", 12, "--seed", 1)["metrics"]["accuracy"]
    assert {"method": "prompt", "size": 12, "seed": "1", "score": alone} in curves
    again = cli("advantage", "--curves", Path(result["run"], "curves.csv"))
    assert (again["advantage"], again["error"]) == (result["advantage"], result["error"])


def test_the_null_verbalizer():
    assert list(null_words(["entailment", "neutral", "contradiction"]).values()) == [
        "Sam",
        "Clara",
        "Tom",
    ]
    assert null_words(["x", "y"]) == {"x": "Tom", "y": "Sam"}


def test_several_prompts_give_their_mean_and_spread(cli, tiny):
    rows = [
        {"method": method, "size": size + behind, "seed": 1, "score": size / 100}
        for method, behind in (("head", 30), ("prompt", 20), ("Prompt 2", 0))
        for size in (10, 50)
    ]
    result = cli("advantage", "--curves", write_csv("curves.csv", rows))
    assert (result["advantage"], result["error"]) == pytest.approx((20, 10))
    flags = ["--top", 2, "--sizes", "4,8", "--updates", 1, "--max-test", 8, "--model", tiny()]
    assert "prompt 2 over head" in cli.text("advantage", *flags)
