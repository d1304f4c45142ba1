"""Intervals for a mean score, and for the gain of one prompt over another on the same rows.

Both are Student's t with a few made-up rows at both extremes, as in Agresti and Coull's
interval for a proportion. Without those, a dozen rows that happen to agree would look certain.
"""

from typing import TypedDict

import numpy as np

CONFIDENCE = 0.9


class Gain(TypedDict):
    mean: float
    low: float
    high: float
    p_value: float
    """Two-sided, so it is under 0.1 just when the interval leaves out zero."""


NO_GAIN = Gain(mean=0.0, low=0.0, high=0.0, p_value=1.0)


def paired_gain(scores: np.ndarray, baseline: np.ndarray) -> Gain:
    """The mean of `scores` less `baseline`, both from 0 to 1 and paired by row."""
    from scipy.special import stdtr  # Importing it would slow the start of every command.

    differences = scores - baseline
    widest = float(np.abs(differences).max(initial=0)) or 1.0
    centre, error, freedom = _smoothed(differences, ends=(-widest, widest), weight=0.5)
    low, high = _interval(differences, centre, error, freedom, least=-1)
    p_value = float(2 * stdtr(freedom, -abs(centre) / error))
    return Gain(mean=float(differences.mean()), low=low, high=high, p_value=p_value)


def score_interval(scores: np.ndarray) -> tuple[float, float]:
    """The interval around the mean of scores from 0 to 1."""
    return _interval(scores, *_smoothed(scores, ends=(0, 1), weight=1), least=0)


def _smoothed(
    values: np.ndarray, ends: tuple[float, float], weight: float
) -> tuple[float, float, float]:
    """The mean, its standard error and the degrees of freedom, with `weight` rows at each end."""
    padded, weights = np.append(values, ends), np.append(np.ones(len(values)), [weight, weight])
    centre, freedom = np.average(padded, weights=weights), weights.sum() - 1
    variance = np.average((padded - centre) ** 2, weights=weights)
    return float(centre), float(np.sqrt(variance / freedom)), float(freedom)


def _interval(
    values: np.ndarray, centre: float, error: float, freedom: float, least: int
) -> tuple[float, float]:
    from scipy.special import stdtrit

    reach, mean = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error, values.mean()
    return float(np.clip(centre - reach, least, mean)), float(np.clip(centre + reach, mean, 1))
