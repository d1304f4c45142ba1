"""Intervals for a mean score, and for the gain of one prompt or run over another on the same rows.

Both are Student's t with a few made-up rows at both extremes, as in Agresti and Coull's
interval for a proportion. Without those, a dozen rows that happen to agree would look certain.

Over several seeds, the variance between seeds is added with a t of its own, as in Banerjee's test
for unequal variances. Welch's pooled degrees of freedom err twice too often with two seeds.
"""

from typing import TypedDict

import numpy as np

CONFIDENCE = 0.9
_BISECTIONS = 40


class Gain(TypedDict):
    mean: float
    low: float
    high: float
    p_value: float
    """Two-sided, so it is under 0.1 just when the interval leaves out zero."""


NO_GAIN = Gain(mean=0.0, low=0.0, high=0.0, p_value=1.0)


def paired_gain(scores: np.ndarray, baseline: np.ndarray, same_seeds: bool = True) -> Gain:
    """The mean of `scores` less `baseline`, paired by row, and with `same_seeds` by seed too.

    Each is (rows,) or (seeds, rows), with NaN where a seed was not tested on a row.
    """
    from scipy.special import stdtr, stdtrit  # Importing it would slow the start of every command.

    parts = [_filled(part) for part in ([scores - baseline] if same_seeds else [scores, -baseline])]
    # Unrounded, the last bits of two equal means would pass for a steady difference.
    differences = np.sum([part.mean(axis=0) for part in parts], axis=0).round(12)
    widest = float(np.abs(differences).max(initial=0)) or 1.0
    centre, error, freedom = _smoothed(differences, ends=(-widest, widest), weight=0.5)
    seeded = [_seed_variances(part) for part in parts if len(part) > 1]
    counted_twice = min(sum(from_rows for _, from_rows, _ in seeded), error**2)

    def reach(p_value: float) -> float:
        """Half the width of the interval that misses with this probability."""
        t = stdtrit(freedom, p_value / 2)
        seeds = sum(stdtrit(count - 1, p_value / 2) ** 2 * total for total, _, count in seeded)
        return np.sqrt((t * error) ** 2 + max(seeds - t**2 * counted_twice, 0))

    p_value, ceiling = float(2 * stdtr(freedom, -abs(centre) / error)), 1.0
    for _ in range(_BISECTIONS if seeded else 0):  # Seeds can only raise the rows' p-value.
        middle = (p_value + ceiling) / 2
        p_value, ceiling = (middle, ceiling) if reach(middle) > abs(centre) else (p_value, middle)
    mean, limit = float(differences.mean()), max(widest, 1)  # Correlations may differ by over 1.
    low, high = _interval(mean, centre, reach(1 - CONFIDENCE), -limit, limit)
    return Gain(mean=mean, low=low, high=high, p_value=p_value)


def score_interval(scores: np.ndarray) -> tuple[float, float]:
    """The interval around the mean of scores from 0 to 1."""
    from scipy.special import stdtrit

    centre, error, freedom = _smoothed(scores, ends=(0, 1), weight=1)
    return _interval(scores.mean(), centre, stdtrit(freedom, (1 + CONFIDENCE) / 2) * error, 0, 1)


def _filled(scores: np.ndarray) -> np.ndarray:
    """(seeds, rows) with no NaN, in which each seed keeps its mean and that mean's variance."""
    scores = np.atleast_2d(scores)
    means, shares = np.nanmean(scores, axis=1)[:, None], np.isfinite(scores).mean(axis=1)[:, None]
    return means + np.nan_to_num(scores - means) / shares


def _seed_variances(scores: np.ndarray) -> tuple[float, float, int]:
    """The mean's variance over seeds, the part of it that rows explain, and the count of seeds."""
    means, seeds = scores.mean(axis=1, keepdims=True), len(scores)
    from_rows = (scores - means).var(axis=0, ddof=1).mean() / scores.size
    return means.var(ddof=1) / seeds, from_rows, seeds


def _smoothed(
    values: np.ndarray, ends: tuple[float, float], weight: float
) -> tuple[float, float, float]:
    """The mean, its standard error and the degrees of freedom, with `weight` rows at each end."""
    padded, weights = np.append(values, ends), np.append(np.ones(len(values)), [weight, weight])
    centre, freedom = np.average(padded, weights=weights), weights.sum() - 1
    variance = np.average((padded - centre) ** 2, weights=weights)
    return float(centre), float(np.sqrt(variance / freedom)), float(freedom)


def _interval(
    mean: float, centre: float, reach: float, least: float, most: float
) -> tuple[float, float]:
    return float(np.clip(centre - reach, least, mean)), float(np.clip(centre + reach, mean, most))
