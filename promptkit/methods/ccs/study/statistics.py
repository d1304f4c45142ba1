"""A study's intervals and tests. Rows are resampled whole, so their templates stay together."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import bootstrap, chi2

from promptkit.methods.ccs.baselines import accuracy, by_template

DRAWS = 1000


def resampled(credits: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """(draws,) mean accuracies over tasks, from each task's (rows, templates) credits.

    One seed draws the same rows for every method, so differences of these are paired.
    """
    generator = np.random.default_rng(seed)

    def accuracies(task: np.ndarray) -> np.ndarray:
        if len(task) == 1:  # scipy refuses a sample of one.
            return np.full(DRAWS, accuracy(task))
        return bootstrap(
            [np.arange(len(task))],
            lambda rows, axis: np.nanmean(by_template(task[rows]), axis=-1),
            n_resamples=DRAWS,
            method="percentile",
            random_state=generator,
        ).bootstrap_distribution

    return np.mean(list(map(accuracies, credits)), axis=0)


def interval(draws: np.ndarray) -> dict[str, float]:
    """The middle 95% of the draws."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return {"low": float(low), "high": float(high)}


def wald_p_value(difference: float, rows: int) -> float:
    """The paper's test, which bounds the standard error by that of a coin tossed once a row."""
    return float(chi2.sf(difference**2 * 4 * rows, df=1))
