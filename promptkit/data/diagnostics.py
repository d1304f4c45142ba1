"""Where a classifier went wrong on the test rows, in a summary of bounded size."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import TypedDict

import numpy as np

from promptkit.data.targets import confidences_of, predicted_mask, targets, unanswered
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task

MISTAKES, CHARACTERS, BINS = 20, 500, 10


class Diagnostics(TypedDict):
    """Three tables, each a list of rows."""

    confusion: list[dict[str, str | int]]
    calibration: list[dict[str, float]]
    mistakes: list[dict[str, str | float]]


def diagnose(rows: Sequence[Example], log_probs: np.ndarray, task: Task) -> Diagnostics:
    """The confusion table, the accuracy by confidence, and the most confident mistakes.

    With several labels a row, each one that is missed is confused with each that is added. A row
    with no answer is wrong, with a confidence of 0.
    """
    missing = unanswered(log_probs)
    gold = np.column_stack([targets(rows, task) > 0, np.zeros_like(missing)])
    predicted = np.column_stack(
        [predicted_mask(log_probs, task.multi_label) & ~missing[:, None], missing]
    )
    right = (gold == predicted).all(axis=1)
    confidence = confidences_of(log_probs, task.multi_label) * ~missing
    bins, counts = np.minimum(confidence * BINS, BINS - 1).astype(int), Counter[tuple[int, int]]()
    for truth, answer in zip(gold, predicted, strict=True):
        counts.update((n, n) for n in np.flatnonzero(truth & answer).tolist())
        missed, added = np.flatnonzero(truth & ~answer), np.flatnonzero(answer & ~truth)
        if missed.size or added.size:  # -1 stands for "(nothing)".
            counts.update(product(missed.tolist() or [-1], added.tolist() or [-1]))
    labels = np.array([*task.labels, "(no answer)", "(nothing)"], dtype=object)
    worst = [n for n in np.argsort(-confidence, kind="stable") if not right[n]][:MISTAKES]
    return {
        "confusion": [
            {"label": labels[truth], "predicted": labels[answer], "rows": count}
            for (truth, answer), count in sorted(counts.items())
        ],
        "calibration": [
            {
                "confidence": float(confidence[in_bin].mean()),
                "accuracy": float(right[in_bin].mean()),
                "rows": int(in_bin.sum()),
            }
            for in_bin in (bins == number for number in np.unique(bins))
        ],
        "mistakes": [
            {
                "text": rows[n].text[:CHARACTERS],
                "label": ", ".join(labels[:-1][gold[n]]),
                "predicted": ", ".join(labels[:-1][predicted[n]]),
                "confidence": float(confidence[n]),
            }
            for n in worst
        ],
    }
