"""95% intervals for the audits' figures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import binomtest

DRAWS = 1000


def share(count: int, total: int, scale: float = 1, name: str = "value") -> dict[str, Any]:
    """`count` out of `total` under `name`, with Wilson's interval as `low` and `high`."""
    if not total:
        return {name: None, "low": None, "high": None}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {name: scale * count / total, "low": scale * float(low), "high": scale * float(high)}


def bootstrap(size: int, statistic: Callable[[np.ndarray], float], seed: int) -> dict[str, float]:
    """A statistic's `value` and percentile interval. It is given a resample's row numbers."""
    generator = np.random.default_rng(seed)
    draws = [statistic(generator.integers(size, size=size)) for _ in range(DRAWS)]
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    return {"value": float(statistic(np.arange(size))), "low": low, "high": high}


def mean(values: np.ndarray, seed: int) -> dict[str, float]:
    """The mean as `value`, with its bootstrap interval as `low` and `high`."""
    return bootstrap(len(values), lambda rows: values[rows].mean(), seed)
