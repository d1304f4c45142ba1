"""What to expect of a classifier, from predictions for rows that it was chosen without."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import norm

from promptkit.data.targets import decided, sureness

CONFIDENCE = 0.9
CHECKED_SHARES = (0.1, 0.25)
_HALVING_CLASSES = 20


def interval(accuracy: float, rows: int, classes: int) -> tuple[float, float]:
    """Wilson's interval around a cross-validated accuracy, widened for classes with few rows.

    A held-out row is missing from its own class's examples, which the final model has. The error
    that this adds shrinks with the rows a class, so 20 classes make the rows count for half.
    """
    pull = norm.ppf((1 + CONFIDENCE) / 2) ** 2 * (1 + classes / _HALVING_CLASSES) / rows
    middle = (accuracy + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4) / (1 + pull)
    low, high = np.clip([middle - reach, middle + reach], [0, accuracy], [accuracy, 1])
    return float(low), float(high)


def estimate(log_probs: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """`labels` are ids or, where a row may have several, a 0/1 matrix.

    A row is then right only if all its labels are. A label with no row has no recall.
    """
    several = labels.ndim == 2
    gold = labels > 0 if several else labels[:, None] == np.arange(len(names))
    said = decided(log_probs, several)
    right, hits, rows = (said == gold).all(axis=1), (said & gold).sum(axis=0), gold.sum(axis=0)
    either = rows + said.sum(axis=0)
    scores = {
        "micro_f1": float(2 * hits.sum() / max(either.sum(), 1)),
        "macro_f1": float((2 * hits / np.maximum(either, 1)).mean()),
    }
    low, high = interval(right.mean(), len(right), len(names))
    # The errors that remain once the least sure rows are put right, for any share of the rows.
    wrong = ~right[np.argsort(sureness(log_probs, several), kind="stable")]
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
