"""iPET's choice of teachers and rows for the next generation."""

import math
import random
from collections.abc import Sequence

import numpy as np

from promptkit.feedback import warn

ZERO_SHOT_ROWS = 10
MOST_LIKELY = 100


def teachers(
    member: int, members: int, share: float, generator: random.Random, fewest: int = 1
) -> list[int]:
    """The members that label new rows for `member`: a share of the others, or else `fewest`."""
    others = [number for number in range(members) if number != member]
    return sorted(
        generator.sample(others, max(min(fewest, len(others)), round(share * len(others))))
    )


def quotas(counts: Sequence[float], generation: int, growth: float) -> list[int]:
    """Rows of each label to add to the labelled ones, in their ratio, for `generation`."""
    if total := sum(counts):
        new = math.floor(total * growth**generation - total)
        return [int(count * new // total) for count in counts]
    new = math.floor(ZERO_SHOT_ROWS * growth ** (generation - 1))
    return [max(1, new // len(counts))] * len(counts)


def evened(counts: Sequence[int]) -> list[float]:
    """Counts that differ by one come from an even draw, whose remainder should not grow."""
    is_even = max(counts) - min(counts) <= 1
    return [sum(counts) / len(counts) if is_even else count for count in counts]


def draw(
    log_probs: np.ndarray,
    wanted: Sequence[int],
    names: Sequence[str],
    generator: random.Random,
    most_likely: bool = False,
    surer_half: bool = False,
) -> list[tuple[int, int]]:
    """(row, label) pairs: `wanted[label]` rows given each label, drawn by their confidence.

    With `most_likely`, a label's candidates are its likeliest rows even where another leads. With
    `surer_half`, only the surer half of the candidates are drawn from, or as many as are wanted.
    """
    probabilities, drawn = np.nan_to_num(np.exp(log_probs)), []
    for label, quota in enumerate(wanted):
        own = probabilities[:, label]
        likeliest = [row for row in np.argsort(-own, kind="stable")[:MOST_LIKELY] if own[row] > 0]
        predicted = np.flatnonzero((probabilities.argmax(axis=1) == label) & (own > 0)).tolist()
        if quota and not predicted and not most_likely:
            warn(
                f"Some teachers never predicted '{names[label]}', so its likeliest rows were used."
            )
        # In a small pool, a label's hundred likeliest rows would be most of the others' too.
        likeliest = likeliest[: max(1, len(own) // len(wanted))]
        candidates = likeliest if most_likely or not predicted else predicted
        if surer_half:
            candidates = sorted(candidates, key=lambda row: -own[row])[
                : max(quota, len(candidates) // 2)
            ]
        if quota > len(candidates):
            warn(f"Too few rows look like '{names[label]}', so iPET repeats some. Raise --pool.")
        candidates = candidates * math.ceil(quota / max(1, len(candidates)))
        # Sorting by exponential clocks is a weighted draw without replacement.
        candidates.sort(key=lambda row: generator.expovariate(own[row]))
        drawn += [(int(row), label) for row in candidates[:quota]]
    return drawn
