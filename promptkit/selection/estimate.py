"""What to expect of a classifier, from predictions for rows that it was chosen without."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from promptkit.data.targets import decided, sureness

CONFIDENCE = 0.9
CHECKED_SHARES = (0.1, 0.25)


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
    interval = binomtest(int(right.sum()), len(right)).proportion_ci(CONFIDENCE, "wilson")
    # The errors that remain once the least sure rows are put right, for any share of the rows.
    wrong = ~right[np.argsort(sureness(log_probs, several), kind="stable")]
    remaining = wrong.sum() - np.concatenate([[0], wrong.cumsum()])
    checked = np.interp(np.array(CHECKED_SHARES) * len(right), range(len(remaining)), remaining)
    return {
        **(scores if several else {}),
        "accuracy": float(right.mean()),
        "low": float(interval.low),
        "high": float(interval.high),
        "recall": {name: float(hits[n] / rows[n]) for n, name in enumerate(names) if rows[n]},
        "if_checked": {
            f"{share:g}": float(1 - errors / len(right))
            for share, errors in zip(CHECKED_SHARES, checked, strict=True)
        },
    }
