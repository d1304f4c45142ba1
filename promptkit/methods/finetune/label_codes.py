"""Reading the integer codes that scikit-learn puts in place of labels.

`VotingClassifier`, `StackingClassifier` and `cross_val_predict` number the sorted labels, and fit a
clone on an array of those numbers. A user's ids number the PVP's labels in the PVP's order. A clone
that is given such an array is not told which it has.
"""

from collections.abc import Sequence

import numpy as np

from promptkit.prompts.labels import as_number, label_key

_CLEAR_EVIDENCE = 2.0
"""In nats: the labels must be about seven times likelier as ids than as scikit-learn's codes."""


def may_be_codes(y: object, labels: Sequence[str]) -> bool:
    """Whether `y` is an array of places among the `labels`, and not of those labels themselves."""
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "iu"):
        return False
    given = set(map(str, np.unique(y)))
    return given <= set(map(str, range(len(labels)))) and not given <= set(map(label_key, labels))


def are_numbers(labels: Sequence[str]) -> bool:
    return all(as_number(label) is not None for label in labels)


def in_code_order(labels: Sequence[str]) -> list[str]:
    """The labels in the order in which scikit-learn numbers them."""
    return sorted(labels, key=float if are_numbers(labels) else str)


def fit_better_as_ids(scores: np.ndarray, codes: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether an untuned prompt clearly agrees more with `codes` if they follow the PVP's order.

    Args:
        scores: The prompt's (rows, labels) log-probabilities, with NaN for a row that it skips.
        codes: Each row's number.
        labels: The PVP's labels, in its order, which is that of the columns.
    """
    asked = ~np.isnan(scores).any(axis=1)
    if not asked.any():
        return False
    # Centring takes out the prompt's bias toward some of its words.
    centred, codes = scores[asked] - scores[asked].mean(axis=0), codes[asked]
    columns, rows = np.array(list(map(labels.index, in_code_order(labels)))), range(len(codes))
    return float((centred[rows, codes] - centred[rows, columns[codes]]).sum()) > _CLEAR_EVIDENCE
