"""Estimating a classifier's accuracy from its predictions for held-out rows."""

from collections.abc import Sequence

import numpy as np

from promptkit.data.targets import confidences_of, predicted_mask
from promptkit.json_types import JsonObject

_Z_SCORE = 1.6448536269514722
"""The 95th percentile of the normal distribution, for a 90% interval."""
CHECKED_SHARES = (0.1, 0.25)
_HALVING_CLASSES = 20


def interval(accuracy: float, rows: int, classes: int) -> tuple[float, float]:
    """Wilson's interval around a cross-validated accuracy, widened for classes with few rows.

    A held-out row is missing from its class's examples, which the final model has. The error
    that this adds shrinks with the rows per class, so 20 classes make the rows count for half.
    """
    shrinkage = _Z_SCORE**2 * (1 + classes / _HALVING_CLASSES) / rows
    middle = (accuracy + shrinkage / 2) / (1 + shrinkage)
    radius = np.sqrt(shrinkage * accuracy * (1 - accuracy) + shrinkage**2 / 4) / (1 + shrinkage)
    low, high = np.clip([middle - radius, middle + radius], [0, accuracy], [accuracy, 1])
    return float(low), float(high)


def estimate(log_probs: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> JsonObject:
    """A result's `estimate`. `labels` are ids, or a 0/1 matrix if a row may have several.

    Such a row is right only if all its labels are. A label with no row has no recall.
    """
    several = labels.ndim == 2
    gold = labels > 0 if several else labels[:, None] == np.arange(len(names))
    predicted = predicted_mask(log_probs, several)
    right, hits = (predicted == gold).all(axis=1), (predicted & gold).sum(axis=0)
    rows = gold.sum(axis=0)
    denominators = rows + predicted.sum(axis=0)
    scores = {
        "micro_f1": float(2 * hits.sum() / max(denominators.sum(), 1)),
        "macro_f1": float((2 * hits / np.maximum(denominators, 1)).mean()),
    }
    low, high = interval(right.mean(), len(right), len(names))
    # The errors that remain once the least confident rows are put right, for any share of the rows.
    wrong = ~right[np.argsort(confidences_of(log_probs, several), kind="stable")]
    remaining = wrong.sum() - np.concatenate([[0], wrong.cumsum()])
    checked = np.interp(np.array(CHECKED_SHARES) * len(right), range(len(remaining)), remaining)
    return {
        **(scores if several else {}),
        "accuracy": float(right.mean()),
        "low": low,
        "high": high,
        "recall": {name: float(hits[n] / rows[n]) for n, name in enumerate(names) if rows[n]},
        "if_checked": {
            f"{share:g}": float(1 - errors / len(right))
            for share, errors in zip(CHECKED_SHARES, checked, strict=True)
        },
    }
