"""Where a classifier went wrong on the test rows, in a summary of bounded size."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from promptkit.data.targets import decided, sureness, targets, unanswered
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task

MISTAKES, CHARACTERS, BINS = 20, 500, 10


def diagnose(
    rows: Sequence[Example], log_probs: np.ndarray, task: Task
) -> dict[str, list[dict[str, Any]]]:
    """The confusion table, the accuracy at each level of confidence, and the surest mistakes.

    With several labels a row, each one that is missed is confused with each that is added. A row
    with no answer is wrong, with a confidence of 0.
    """
    missing = unanswered(log_probs)
    gold = np.column_stack([targets(rows, task) > 0, np.zeros_like(missing)])
    said = np.column_stack([decided(log_probs, task.multi_label) & ~missing[:, None], missing])
    right, sure = (gold == said).all(axis=1), sureness(log_probs, task.multi_label) * ~missing
    bins, cells = np.minimum(sure * BINS, BINS - 1).astype(int), Counter[tuple[int, int]]()
    for own, answer in zip(gold, said, strict=True):
        cells.update((n, n) for n in np.flatnonzero(own & answer).tolist())
        missed, added = (np.flatnonzero(a & ~b).tolist() for a, b in ((own, answer), (answer, own)))
        cells.update(product(missed or [-1], added or [-1]) if missed or added else ())
    labels = np.array([*task.labels, "(no answer)", "(nothing)"], dtype=object)
    worst = [n for n in np.argsort(-sure, kind="stable") if not right[n]][:MISTAKES]
    return {
        "confusion": [
            {"label": labels[own], "predicted": labels[answer], "rows": count}
            for (own, answer), count in sorted(cells.items())
        ],
        "calibration": [
            {
                "confidence": float(sure[inside].mean()),
                "accuracy": float(right[inside].mean()),
                "rows": int(inside.sum()),
            }
            for inside in (bins == number for number in np.unique(bins))
        ],
        "mistakes": [
            {
                "text": rows[n].text[:CHARACTERS],
                "label": ", ".join(labels[:-1][gold[n]]),
                "predicted": ", ".join(labels[:-1][said[n]]),
                "confidence": float(sure[n]),
            }
            for n in worst
        ],
    }
