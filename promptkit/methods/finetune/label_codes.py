"""Reading the integer codes that scikit-learn puts in place of labels.

`VotingClassifier`, `StackingClassifier` and `cross_val_predict` number the sorted labels, and fit a
clone on an array of those numbers. A user's ids number the PVP's labels in the PVP's order. A clone
cannot tell from such an array which of the two it holds.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from promptkit.prompts.labels import as_number, label_key

_CLEAR_EVIDENCE = 2.0
"""In nats: the labels must be about seven times likelier as ids than as scikit-learn's codes."""


def may_be_codes(y: ArrayLike, labels: Sequence[str]) -> bool:
    """Whether `y` is an array of indices into `labels`, and not of the labels themselves."""
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "iu"):
        return False
    values = set(map(str, np.unique(y)))
    return values <= set(map(str, range(len(labels)))) and not values <= set(map(label_key, labels))


def are_numbers(labels: Sequence[str]) -> bool:
    return all(as_number(label) is not None for label in labels)


def in_code_order(labels: Sequence[str]) -> list[str]:
    """The labels in the order in which scikit-learn numbers them."""
    return sorted(labels, key=float if are_numbers(labels) else str)


def fit_better_as_ids(scores: np.ndarray, codes: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether an untuned prompt clearly agrees more with `codes` if they follow the PVP's order.

    `scores` is the prompt's (rows, labels) log-probabilities, with columns in that order.
    """
    scored = ~np.isnan(scores).any(axis=1)
    if not scored.any():
        return False
    # Centring takes out the prompt's bias toward some of its words.
    centred, codes = scores[scored] - scores[scored].mean(axis=0), codes[scored]
    columns, rows = np.array(list(map(labels.index, in_code_order(labels)))), range(len(codes))
    return float((centred[rows, codes] - centred[rows, columns[codes]]).sum()) > _CLEAR_EVIDENCE
