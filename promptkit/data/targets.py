"""Labels as arrays. A regression value is a mixture of the task's two end labels."""

from collections.abc import Sequence

import numpy as np

from promptkit.prompts.example import Example
from promptkit.prompts.task import Task

NO_ANSWER = -np.inf
"""Every label's score in a row that the model was asked about and did not answer.

Such a row counts as wrong. A row of NaN was never asked, because the template skips it.
"""


def unanswered(scores: np.ndarray) -> np.ndarray:
    """Marks the rows of `NO_ANSWER`. The labels are on the last axis."""
    return np.asarray(np.isneginf(scores).all(axis=-1))


def answered(scores: np.ndarray) -> np.ndarray:
    """Marks the rows that give a label: those that are neither skipped nor unanswered."""
    return ~np.isnan(scores).any(axis=-1) & ~unanswered(scores)


def label_ids(rows: Sequence[Example], task: Task) -> np.ndarray:
    return np.array([task.labels.index(row.label or "") for row in rows], dtype=int)


def targets(rows: Sequence[Example], task: Task) -> np.ndarray:
    """(rows, labels): the distribution that each row should be given, or its several labels."""
    if task.multi_label:
        marks = [[label in (row.labels or ()) for label in task.labels] for row in rows]
        return np.array(marks, dtype=float).reshape(len(rows), len(task.labels))
    if task.range is None:
        return np.eye(len(task.labels))[label_ids(rows, task)]
    low, high = task.range
    share = (np.array([row.value for row in rows], dtype=float) - low) / (high - low)
    return np.stack([1 - share, share], axis=1)


def predicted_mask(log_probs: np.ndarray, several: bool) -> np.ndarray:
    """(rows, labels), true at each row's answer: its likeliest label, or all that are over 0.5."""
    if several:
        return log_probs > np.log(0.5)
    likeliest = np.arange(log_probs.shape[1]) == log_probs.argmax(axis=1, keepdims=True)
    return likeliest & answered(log_probs)[:, None]


def confidences_of(log_probs: np.ndarray, several: bool) -> np.ndarray:
    """Each row's probability of its answer. With several labels, of its least sure yes or no."""
    probabilities = np.exp(log_probs)
    if several:
        return np.maximum(probabilities, 1 - probabilities).min(axis=-1)
    return probabilities.max(axis=-1)


def row_losses(log_probs: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Cross-entropy in nats. A skipped row (NaN) costs what a uniform guess would."""
    filled = np.where(np.isnan(log_probs), -np.log(gold.shape[-1]), log_probs)
    return -(gold * np.where(gold > 0, filled, 0.0)).sum(-1)


def expected_values(probabilities: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) * probabilities[:, 1]
