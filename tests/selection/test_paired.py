"""The paired test over rows and seeds, and the terms that it is given."""

from dataclasses import replace

import numpy as np
import pytest

from promptkit import Task
from promptkit.data.metrics import load_metrics, measure
from promptkit.data.row_metrics import row_terms
from promptkit.data.targets import NO_ANSWER
from promptkit.prompts.example import Example
from promptkit.selection.paired import paired_gain
from tests.selection.simulated import DESIGNS, miss_rate

F1S = ("micro_f1", "macro_f1")


@pytest.mark.parametrize("design", DESIGNS)
def test_it_errs_no_more_often_than_it_claims(design):
    assert 0.02 < miss_rate("accuracy", design, rows=200, seeds=3, seed_sd=0.1, trials=300) < 0.14


@pytest.mark.parametrize("metric", ["macro_f1", "balanced_accuracy"])
def test_classes_with_a_row_or_two_do_not_make_it_sure(metric):
    assert miss_rate(metric, "same seeds", 40, seeds=1, seed_sd=0, trials=200, classes=40) < 0.14


def test_rows_alone_would_take_a_seeds_luck_for_a_gain():
    assert miss_rate("accuracy", "rows alone", rows=200, seeds=3, seed_sd=0.1, trials=100) > 0.4


def test_a_true_gain_is_found_and_the_p_value_agrees_with_the_interval():
    rng, gains = np.random.default_rng(0), []
    for gain in np.linspace(0, 0.2, 40):
        first, second = rng.random((2, 4, 200))
        gains.append(paired_gain(1.0 * (first < 0.6 + gain), 1.0 * (second < 0.6)))
    assert all((g["p_value"] < 0.1) == (g["low"] > 0 or g["high"] < 0) for g in gains)
    assert all(gain["low"] > 0 for gain in gains[-5:])


def test_seeds_that_repeat_one_result_add_no_certainty():
    first, second = np.random.default_rng(0).random((2, 50))
    repeated = np.tile(first, (3, 1))
    assert paired_gain(repeated, second, False) == pytest.approx(paired_gain(first, second))
    assert paired_gain(repeated, first, False)["p_value"] == 1


@pytest.mark.parametrize(
    "kind",
    [
        {"labels": ("a", "b"), "metrics": ("f1", "matthews", *F1S)},
        {"metrics": ("balanced_accuracy", "matthews", *F1S)},
        {"metrics": F1S, "multi_label": True},
        {"metrics": ("pearson", "spearman"), "labels": ("a", "b"), "range": (0, 1)},
        {"metrics": ("exact_match", "f1"), "format": "record"},
    ],
)
def test_the_mean_of_the_rows_terms_is_the_metric(kind):
    task, rng = replace(Task("rows", ("text",), tuple("abcd")), **kind), np.random.default_rng(0)
    cells = {"text": "x", "a": "Oslo", "b": "Rome", "c": "Oslo Fjord", "d": "Rome"}
    labels = rng.choice(task.labels[:3], 40).tolist()
    rows = [Example(cells, ("text",), n, rng.random(), (n,)) for n in labels]
    log_probs = np.log(rng.dirichlet(np.ones(len(task.labels)), 40))
    log_probs[:3], log_probs[3] = NO_ANSWER, np.nan
    scores = measure(rows, log_probs, task, load_metrics(task))
    means = {name: np.mean([row[name] for row in scores.row_metrics]) for name in scores.metrics}
    assert means == pytest.approx(scores.metrics) and len(scores.row_metrics) == 39


@pytest.mark.parametrize("name", ["f1", "macro_f1", "balanced_accuracy", "matthews", "pearson"])
def test_a_term_is_close_to_the_jackknifes_pseudo_value(name):
    rng = np.random.default_rng(0)
    gold = rng.integers(3, size=500)
    predicted = np.where(rng.random(500) < 0.6, gold, rng.integers(3, size=500))
    terms = row_terms(name, gold, predicted)
    without = [row_terms(name, *np.delete([gold, predicted], n, 1)).mean() for n in range(20)]
    np.testing.assert_allclose(terms[:20], 500 * terms.mean() - 499 * np.array(without), atol=0.02)


def test_another_metric_under_a_built_in_name_gets_no_terms():
    task = Task("rows", ("text",), tuple("abc"))
    rows = [Example({"text": "x"}, ("text",), label) for label in "abca"]

    def module(gold, predicted, rows):
        return {"accuracy": 0.75, "f1": 7 / 9, "mse": 0.25}  # This F1 is the mean over classes.

    scores = measure(rows, np.log(np.eye(3)[[0, 1, 2, 1]] * 0.7 + 0.1), task, [module])
    assert scores.row_metrics == [{"accuracy": right} for right in (1, 1, 1, 0)]


def test_an_unknown_metric_of_a_long_regression_takes_no_memory():
    values = np.arange(1e6)
    assert row_terms("mse", values, values + 0.5) is None
