"""Where a classifier went wrong on the test rows, in a summary of bounded size."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from promptkit.prompts.example import Example

MISTAKES, CHARACTERS, BINS = 20, 500, 10


def diagnose(
    rows: Sequence[Example], gold: np.ndarray, log_probs: np.ndarray, labels: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    predicted, sureness = log_probs.argmax(axis=1), np.exp(log_probs.max(axis=1))
    right, bins = predicted == gold, np.minimum(sureness * BINS, BINS - 1).astype(int)
    cells = sorted(Counter(zip(gold.tolist(), predicted.tolist(), strict=True)).items())
    worst = [n for n in np.argsort(-sureness, kind="stable") if not right[n]][:MISTAKES]
    return {
        "confusion": [
            {"label": labels[own], "predicted": labels[said], "rows": count}
            for (own, said), count in cells
        ],
        "calibration": [
            {
                "confidence": float(sureness[inside].mean()),
                "accuracy": float(right[inside].mean()),
                "rows": int(inside.sum()),
            }
            for inside in (bins == number for number in np.unique(bins))
        ],
        "mistakes": [
            {
                "text": rows[n].text[:CHARACTERS],
                "label": labels[gold[n]],
                "predicted": labels[predicted[n]],
                "confidence": float(sureness[n]),
            }
            for n in worst
        ],
    }
