"""95% confidence intervals for the audits' figures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    """A figure and the ends of its interval. All are None where there was nothing to measure."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def columns(self, name: str, prefix: str = "") -> dict[str, float | None]:
        """The table cells `name`, `{prefix}low` and `{prefix}high`."""
        return {name: self.value, f"{prefix}low": self.low, f"{prefix}high": self.high}


def share(count: int, total: int, scale: float = 1) -> Estimate:
    """`count` out of `total`, with Wilson's interval. A `scale` of 100 gives per cent."""
    if not total:
        return Estimate()
    low, high = stats.binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(scale * count / total, scale * float(low), scale * float(high))


def bootstrap(size: int, statistic: Callable[[np.ndarray], float], seed: int) -> Estimate:
    """A statistic of `size` rows, with its percentile interval. `statistic` takes row numbers."""
    if not size:
        return Estimate()
    value = float(statistic(rows := np.arange(size)))
    if size == 1:  # scipy refuses a single row, whose resamples are all the same.
        return Estimate(value, value, value)
    rng = np.random.default_rng(seed)
    resampled = stats.bootstrap(
        [rows], statistic, n_resamples=1000, batch=50, method="percentile", random_state=rng
    )
    return Estimate(value, *map(float, resampled.confidence_interval))


def mean(values: np.ndarray, seed: int) -> Estimate:
    return bootstrap(len(values), lambda rows: values[rows].mean(), seed)
