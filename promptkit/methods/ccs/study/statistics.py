"""A study's intervals and tests. Rows are resampled whole, so their templates stay together."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from promptkit.methods.ccs.baselines import by_template

DRAWS = 1000


def resampled(credits: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """(draws,) mean accuracies over tasks, from each task's (rows, templates) credits.

    One seed draws the same rows for every method, so differences of these are paired.
    """
    generator = np.random.default_rng(seed)
    draws = (task[generator.integers(len(task), size=(DRAWS, len(task)))] for task in credits)
    return np.mean([np.nanmean(by_template(rows), axis=-1) for rows in draws], axis=0)


def interval(draws: np.ndarray) -> dict[str, float]:
    """The middle 95% of the draws."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return {"low": float(low), "high": float(high)}


def wald_p_value(difference: float, rows: int) -> float:
    """The paper's test, which bounds the standard error by that of a coin tossed once a row."""
    return float(chi2.sf(difference**2 * 4 * rows, df=1))
