"""A built-in metric as one term for each row, so that two runs can be compared row by row.

The terms' mean is the metric. For accuracy a term is 1 or 0. For a metric that is no mean over
rows, it is the metric plus the row's influence on it, much as in the jackknife.
"""

import numpy as np


def row_terms(name: str, gold: np.ndarray, predicted: np.ndarray) -> np.ndarray | None:
    """Each row's term, or None if the metric is not built in. Arguments are as a `Metric`'s."""
    if name == "accuracy":
        return 1.0 * (gold == predicted).reshape(len(gold), -1).all(axis=1)
    if name == "spearman":
        from scipy.stats import rankdata  # Importing it would slow the start of every command.

        gold, predicted = rankdata(gold), rankdata(predicted)
    if name in ("pearson", "spearman"):
        return _correlation(gold[:, None], predicted[:, None])
    if name not in ("f1", "macro_f1", "micro_f1", "balanced_accuracy", "matthews"):
        return None
    if gold.ndim == 1:  # A column for each class that occurs, and for -1 if a row has no answer.
        classes = np.union1d(gold, predicted)
        gold, predicted = gold[:, None] == classes, predicted[:, None] == classes
    else:
        classes = np.arange(gold.shape[1])
    hits, marks = 1.0 * (gold & predicted), 1.0 * gold + predicted
    match name:
        case "f1":
            return _ratio(2 * hits, marks)[:, classes == 1].sum(axis=1)
        case "macro_f1":
            return _ratio(2 * hits, marks)[:, classes >= 0].mean(axis=1)
        case "micro_f1":
            return _ratio(2 * hits.sum(axis=1), marks.sum(axis=1))
        case "balanced_accuracy":
            return _ratio(hits, gold)[:, gold.any(axis=0)].mean(axis=1)
    return _correlation(gold, predicted)  # Matthews' coefficient.


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """The terms of one sum over rows divided by another, where 0 / 0 is 0."""
    top, bottom = numerators.sum(axis=0), np.maximum(denominators.sum(axis=0), 1)
    # A row is set against the other rows, and one made-up row at the ratio of all classes. Set
    # against its own class's ratio, the only row of a class would seem to leave no doubt.
    others = (top - numerators + top.sum() / bottom.sum()) / (bottom - denominators + 1)
    influence = len(numerators) * (numerators - others * denominators) / bottom
    return top / bottom + influence - influence.mean(axis=0)


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The terms of the correlation of two (rows, columns) arrays. With a constant one, it is 0."""
    centred = (values - values.mean(axis=0) for values in (first, second))
    x, y = (values / (np.sqrt(values.var(axis=0).sum()) or 1) for values in centred)
    products = (x * y).sum(axis=1)
    return products + products.mean() * (1 - (x**2 + y**2).sum(axis=1) / 2)
