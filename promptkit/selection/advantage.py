"""What a prompt is worth in labelled rows (Le Scao and Rush, 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

_LEVELS = 1000


@dataclass(frozen=True)
class Point:
    method: str
    size: int
    seed: str
    score: float


@dataclass(frozen=True)
class Advantage:
    rows: float
    error: float | None
    """The error in rows, or None with a single run of either method."""
    window: tuple[float, float] | None
    """The scores that both curves reach. With none, `rows` is only a bound."""


def curve(points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
    """The sizes, and the best score that any run had reached by each."""
    sizes = sorted({point.size for point in points})
    best = [max(point.score for point in points if point.size == size) for size in sizes]
    return np.array(sizes, dtype=float), np.maximum.accumulate(best)


def advantage(method: Sequence[Point], baseline: Sequence[Point]) -> Advantage:
    """How many more rows `baseline` needs. The error comes from leaving out one run of each."""
    rows, window = _mean_gap(method, baseline)
    subsets = [_without_each_run(points) for points in (method, baseline)]
    gaps = [_mean_gap(*pair)[0] for pair in product(*subsets)]
    return Advantage(rows, float(np.std(gaps)) if gaps else None, window)


def _without_each_run(points: Sequence[Point]) -> list[list[Point]]:
    seeds = sorted({point.seed for point in points})
    return [rest for seed in seeds if (rest := [p for p in points if p.seed != seed])]


def _mean_gap(
    method: Sequence[Point], baseline: Sequence[Point]
) -> tuple[float, tuple[float, float] | None]:
    (sizes, scores), (base_sizes, base_scores) = curve(method), curve(baseline)
    low, high = max(scores[0], base_scores[0]), min(scores[-1], base_scores[-1])
    if low > high:
        # One method starts above where the other ends, so it leads by the whole range at least.
        leads = scores[0] > base_scores[-1]
        return float(base_sizes[-1] - sizes[0] if leads else base_sizes[0] - sizes[-1]), None
    levels = np.linspace(low, high, _LEVELS + 2)[1:-1]
    gaps = _rows_needed(base_sizes, base_scores, levels) - _rows_needed(sizes, scores, levels)
    return float(gaps.mean()), (float(low), float(high))


def _rows_needed(sizes: np.ndarray, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The size at which the curve first reaches each level, by linear interpolation."""
    after = np.searchsorted(scores, levels).clip(max=len(scores) - 1)
    before = (after - 1).clip(min=0)
    rise = scores[after] - scores[before]
    share = np.divide(levels - scores[before], rise, out=np.zeros_like(levels), where=rise > 0)
    return sizes[before] + share * (sizes[after] - sizes[before])
