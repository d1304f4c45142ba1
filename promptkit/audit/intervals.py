"""95% intervals for the audits' figures."""

from collections.abc import Callable

import numpy as np
from scipy.stats import binomtest

DRAWS = 1000


def share(count: int, total: int, scale: float = 1) -> dict[str, float | None]:
    """With Wilson's interval."""
    if not total:
        return {"value": None, "low": None, "high": None}
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return {"value": scale * count / total, "low": scale * float(low), "high": scale * float(high)}


def bootstrap(size: int, statistic: Callable[[np.ndarray], float], seed: int) -> dict[str, float]:
    """`statistic` takes the numbers of the rows in a resample."""
    generator = np.random.default_rng(seed)
    draws = [statistic(generator.integers(size, size=size)) for _ in range(DRAWS)]
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    return {"value": float(statistic(np.arange(size))), "low": low, "high": high}


def mean(values: np.ndarray, seed: int) -> dict[str, float]:
    return bootstrap(len(values), lambda rows: values[rows].mean(), seed)
