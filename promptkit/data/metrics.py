"""Metrics by name: scikit-learn's and SciPy's, or any `evaluate` module."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import chain
from numbers import Real

import numpy as np

from promptkit.data.datasets import superglue
from promptkit.data.diagnostics import Diagnostics, diagnose
from promptkit.data.row_metrics import row_terms
from promptkit.data.targets import expected_values, label_ids, predicted_mask, targets, unanswered
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task

Metric = Callable[[np.ndarray, np.ndarray, Sequence[Example]], JsonObject]
"""Given the gold labels, the predicted ones and the rows, it returns scores by name.

Among three classes or more, a row with no answer is predicted as -1, which is no class.
"""

_CLASSIFICATION: dict[str, tuple[str, JsonObject]] = {
    "accuracy": ("accuracy_score", {}),
    # The second class's F1, also where the test rows have a third that the model lacks.
    "f1": ("f1_score", {"labels": [1], "average": "macro", "zero_division": 0}),
    "micro_f1": ("f1_score", {"average": "micro", "zero_division": 0}),
    "macro_f1": ("f1_score", {"average": "macro", "zero_division": 0}),
    "balanced_accuracy": ("balanced_accuracy_score", {}),
    "matthews": ("matthews_corrcoef", {}),
}
_CORRELATION = {"pearson": "pearsonr", "spearman": "spearmanr"}


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    n_test: int
    n_skipped: int
    n_unanswered: int
    diagnostics: Diagnostics | None
    row_metrics: list[dict[str, float]]
    """For each scored row, its term of each metric that has terms. Their mean is the metric."""


def load_metrics(task: Task, extra: Sequence[str] = ()) -> list[Metric]:
    """The task's metrics and the `extra` ones. Call it early, so a wrong name costs no time."""
    names = dict.fromkeys([*([] if task.range else ["accuracy"]), *task.metrics, *extra])
    if task.multi_label:
        names = dict.fromkeys([*task.metrics, *names])
        if unusable := [name for name in names if name not in ("micro_f1", "macro_f1", "accuracy")]:
            raise InputError(f"{listed(unusable)} cannot score several labels a row. Use micro_f1.")
    overrides = superglue.metrics(task)
    if "f1" in names and "f1" not in overrides and len(task.labels) > 2:
        raise InputError("f1 is for two classes. Use macro_f1.")
    if task.range and (unusable := [name for name in names if name in _CLASSIFICATION]):
        raise InputError(f"{listed(unusable)} cannot score a regression. Use pearson or spearman.")
    return [overrides.get(name) or _metric(name) for name in names]


def measure(
    rows: Sequence[Example], log_probs: np.ndarray, task: Task, metrics: Sequence[Metric]
) -> Scores | None:
    """Scores over the rows that have a label and were not skipped; None if there are none.

    A row that the model did not answer is scored as if it had given a wrong answer. A row may have
    a class that the task lacks, which the model is taken to rule out.
    """
    has_label = np.array([row.label is not None for row in rows], dtype=bool)
    skipped = has_label & np.isnan(log_probs).any(axis=1)
    indices = np.flatnonzero(has_label & ~skipped).tolist()
    if not indices:
        return None
    scored, log_probs = [rows[index] for index in indices], log_probs[indices]
    names = chain.from_iterable(row.labels or [row.label or ""] for row in scored)
    if unknown := sorted(set(names).difference(task.labels, [""])):
        task = replace(task, labels=(*task.labels, *unknown), pvps=())
        log_probs = np.pad(log_probs, [(0, 0), (0, len(unknown))], constant_values=-np.inf)
    if task.multi_label:
        gold, predicted = targets(scored, task) > 0, predicted_mask(log_probs, several=True)
        wrong: np.ndarray = ~gold
    elif task.range:
        gold = np.array([row.value for row in scored])
        predicted = expected_values(np.exp(log_probs), task.range)
        wrong = np.where(gold < np.mean(task.range), task.range[1], task.range[0])
    else:
        gold, predicted = label_ids(scored, task), log_probs.argmax(axis=1)
        # With two classes, a wrong answer must be the other class, or F1 would not count it.
        wrong = 1 - gold if len(task.labels) == 2 else np.full_like(gold, -1)
    missing = unanswered(log_probs)
    predicted[missing] = wrong[missing]
    values = {k: v for metric in metrics for k, v in metric(gold, predicted, scored).items()}
    defined = {n: float(v) for n, v in values.items() if isinstance(v, Real) and math.isfinite(v)}
    if undefined := values.keys() - defined.keys():
        warn(f"These metrics gave no number on the test rows: {listed(sorted(undefined))}.")
    diagnostics = None if task.range else diagnose(scored, log_probs, task)
    terms = {}
    for name, value in defined.items():
        column = row_terms(name, gold, predicted)
        if task.format == "record" and (metric := superglue.metrics(task).get(name)):
            alone = zip(gold[:, None], predicted[:, None], ([row] for row in scored), strict=True)
            column = np.array([metric(*one_row)[name] for one_row in alone])
        # An `evaluate` module may give one of our names to another metric, as CB's does with f1.
        if column is not None and abs(column.mean() - value) < 1e-4:
            terms[name] = column.tolist()
    row_metrics = [{name: terms[name][number] for name in terms} for number in range(len(scored))]
    counts = len(indices), int(skipped.sum()), int(missing.sum())
    return Scores(defined, *counts, diagnostics, row_metrics)


@cache
def _metric(name: str) -> Metric:
    if name not in _CLASSIFICATION and name not in _CORRELATION:
        return _evaluate_module(name)

    def compute(gold: np.ndarray, predicted: np.ndarray, rows: Sequence[Example]) -> JsonObject:
        with warnings.catch_warnings(action="ignore"):  # `measure` reports an undefined metric.
            if name in _CLASSIFICATION:
                function, options = _CLASSIFICATION[name]
                if name == "macro_f1" and gold.ndim == 1:
                    options = {**options, "labels": np.union1d(gold, predicted[predicted >= 0])}
                scorer = getattr(import_module("sklearn.metrics"), function)
                return {name: scorer(gold, predicted, **options)}
            correlate = getattr(import_module("scipy.stats"), _CORRELATION[name])
            return {name: correlate(gold, predicted).statistic if len(gold) > 1 else None}

    return compute


def _evaluate_module(name: str) -> Metric:
    import evaluate

    path, _, config = name.partition(":")
    try:
        module = evaluate.load(path, config or None)
    except Exception as error:  # The module is someone else's script.
        raise InputError(
            f"The metric '{name}' is not built in ({listed([*_CLASSIFICATION, *_CORRELATION])}), "
            f"and `evaluate` could not load it: {str(error).splitlines()[0]}"
        ) from error

    def compute(gold: np.ndarray, predicted: np.ndarray, rows: Sequence[Example]) -> JsonObject:
        try:
            return module.compute(references=gold.tolist(), predictions=predicted.tolist())
        except (ValueError, TypeError) as error:
            warn(f"The metric '{name}' failed on these rows: {error}")
            return {}

    return compute
