"""A row with no answer gets no label, and counts as wrong in every score."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from promptkit import ContrastProbe, Result, Task
from promptkit.cli import printing
from promptkit.data.metrics import load_metrics, measure
from promptkit.data.targets import NO_ANSWER
from promptkit.feedback import collect_warnings
from promptkit.prompts.example import Example
from promptkit.training.estimator import TextClassifier
from tests.helpers import row


def scores_of(answers, labels):
    """Each answer is a label, `refused` or `skipped`."""
    special = {"refused": [NO_ANSWER] * len(labels), "skipped": [np.nan] * len(labels)}
    return np.array(
        [
            special.get(answer) or np.log([0.9 if answer == n else 0.05 for n in labels])
            for answer in answers
        ]
    )


def measured(labels, gold, answers, *metrics):
    task = Task("rows", ("text",), tuple(labels))
    rows = [replace(row(text="x"), label=label) for label in gold]
    return measure(rows, scores_of(answers, labels), task, load_metrics(task, metrics))


def test_between_two_classes_no_answer_scores_as_the_wrong_one():
    metrics = ("f1", "micro_f1", "macro_f1", "balanced_accuracy", "matthews")
    scores = measured("ab", "aabbb", ["refused", "a", "refused", "b", "skipped"], *metrics)
    assert scores.metrics == measured("ab", "aabb", "baab", *metrics).metrics
    assert scores.metrics["accuracy"] == scores.metrics["f1"] == 0.5
    assert (scores.n_test, scores.n_unanswered, scores.n_skipped) == (4, 2, 1)


def test_among_more_classes_no_answer_is_not_a_class():
    scores = measured("abc", "aabc", ["refused", *"abc"], "macro_f1", "micro_f1")
    expected = {"accuracy": 0.75, "micro_f1": 0.75, "macro_f1": (2 / 3 + 1 + 1) / 3}
    assert scores.metrics == pytest.approx(expected)
    mistake = {"text": "x", "label": "a", "predicted": "(no answer)", "confidence": 0.0}
    assert scores.diagnostics["mistakes"] == [mistake]
    assert {"label": "a", "predicted": "(no answer)", "rows": 1} in scores.diagnostics["confusion"]


def test_no_answer_is_wrong_in_a_regression_with_several_labels_and_in_record():
    def metrics(task, rows, log_probs):
        return measure(rows, np.array(log_probs), task, load_metrics(task)).metrics

    refused, task = [NO_ANSWER] * 2, Task("rows", ("text",), ("a", "b"))
    rows = [replace(row(text="x"), label="a", value=value, labels=()) for value in (0.0, 1.0)]
    scale = replace(task, range=(0, 1), metrics=("pearson",))
    assert metrics(scale, rows, [refused] * 2) == pytest.approx({"pearson": -1})
    assert metrics(replace(task, multi_label=True), rows, [refused, [-9, -9]]) == {"accuracy": 0.5}
    record = replace(task, labels=tuple("abc"), format="record")
    rows = [Example({"text": "x", "a": "Oslo", "b": "Rome", "c": "Oslo"}, ("text",), "a")]
    assert metrics(record, rows, [[NO_ANSWER] * 3]) == {"accuracy": 0.0}


def test_the_count_stands_beside_the_score():
    scores = measured("ab", "ab", ["refused", "b"])
    result = Result(
        0, **{key: value for key, value in vars(scores).items() if key != "row_metrics"}
    )
    assert "On 2 test rows, 1 unanswered and counted as wrong:" in printing.summary(result)
    assert result.to_frame("metrics")["n_unanswered"].tolist() == [1]
    seeds = replace(result, seeds=[{"n_unanswered": 0}, {"n_unanswered": 2}])
    assert "0 to 2 unanswered" in " ".join(printing.summary(seeds))


@dataclass
class Echo:
    """A predictor that answers with each row's text."""

    task: Task

    def log_probs(self, rows):
        return scores_of([row.text for row in rows], self.task.labels)


def echoing(labels, **task):
    model = TextClassifier()
    model.predictor_, model.labels_ = Echo(Task("rows", ("text",), ("a", "b"), **task)), labels
    return model


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_an_estimator_makes_up_no_label(labels):
    model, texts = echoing(labels), ["refused", "skipped", "", "a", "b"]
    with collect_warnings() as warnings:
        assert model.predict(texts).tolist() == [None, None, None, *labels]
        assert model.predict_proba(texts)[:3].tolist() == [[0.5, 0.5]] * 3
        assert model.score(texts, [labels[0]] * 4 + [labels[1]]) == 0.4
        assert model.score(texts, [labels[0]] * 5, sample_weight=[1, 1, 1, 6, 1]) == 0.6
    assert len(warnings) == 3
    with collect_warnings():
        assert model.score([""], labels[:1]) == 0
    assert model.predict(["a"]).dtype == model.classes_.dtype


def test_nor_does_one_of_numbers_or_of_several_labels():
    several = echoing(["a", "b"], multi_label=True)
    with collect_warnings():
        assert np.isnan(echoing(["a", "b"], range=(0, 5)).predict(["refused"])).all()
        assert several.predict(["", "a"]) == [None, ["a"]]
        several.as_matrix_ = True
        np.testing.assert_array_equal(several.predict(["", "a"]), [[np.nan, np.nan], [1, 0]])
        assert several.score(["", "a"], np.array([[0, 0], [1, 0]])) == 0.5


def test_a_probe_gives_no_answer_to_a_row_that_every_template_skips():
    gold, states = np.arange(40) % 2, np.random.default_rng(0).normal(size=(40, 2, 8))
    states[np.arange(40), gold, 0] += 10
    probe = ContrastProbe("tpc").fit(states, gold)
    states[0] = np.nan
    assert probe.predict(states)[0] == -1 and probe.score(states, gold) == 39 / 40
