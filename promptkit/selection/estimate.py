"""What to expect of a classifier, from predictions for rows that it was chosen without."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

CONFIDENCE = 0.9
CHECKED_SHARES = (0.1, 0.25)


def estimate(log_probs: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    right = log_probs.argmax(axis=1) == labels
    interval = binomtest(int(right.sum()), len(right)).proportion_ci(CONFIDENCE, "wilson")
    # The errors that remain once the least sure rows are put right, for any share of the rows.
    wrong = ~right[np.argsort(log_probs.max(axis=1), kind="stable")]
    remaining = wrong.sum() - np.concatenate([[0], wrong.cumsum()])
    checked = np.interp(np.array(CHECKED_SHARES) * len(right), range(len(remaining)), remaining)
    return {
        "accuracy": float(right.mean()),
        "low": float(interval.low),
        "high": float(interval.high),
        "recall": {name: float(right[labels == n].mean()) for n, name in enumerate(names)},
        "if_checked": {
            f"{share:g}": float(1 - errors / len(right))
            for share, errors in zip(CHECKED_SHARES, checked, strict=True)
        },
    }
