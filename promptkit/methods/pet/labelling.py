"""iPET's choice of teachers and rows for the next generation."""

import math
import random
from collections.abc import Sequence

import numpy as np

from promptkit.feedback import warn

ZERO_SHOT_ROWS = 10
MAX_LIKELIEST_ROWS = 100


def teachers(
    member: int, members: int, share: float, generator: random.Random, fewest: int = 1
) -> list[int]:
    """The members that label new rows for `member`: a share of the others, `fewest` at least."""
    others = [number for number in range(members) if number != member]
    count = max(min(fewest, len(others)), round(share * len(others)))
    return sorted(generator.sample(others, count))


def quotas(counts: Sequence[float], generation: int, growth: float) -> list[int]:
    """Rows of each label to add to the labelled ones, in their ratio, for `generation`."""
    if total := sum(counts):
        added = math.floor(total * growth**generation - total)
        return [int(count * added // total) for count in counts]
    added = math.floor(ZERO_SHOT_ROWS * growth ** (generation - 1))
    return [max(1, added // len(counts))] * len(counts)


def evened(counts: Sequence[int]) -> list[float]:
    """Level out counts that differ by one: that is an even draw's remainder, not a class ratio."""
    is_even = max(counts) - min(counts) <= 1
    return [sum(counts) / len(counts) if is_even else count for count in counts]


def draw(
    log_probs: np.ndarray,
    quotas: Sequence[int],
    labels: Sequence[str],
    generator: random.Random,
    most_likely: bool = False,
    confident_half: bool = False,
) -> list[tuple[int, int]]:
    """(row, label) pairs: `quotas[label]` rows given each label, drawn by their confidence.

    With `most_likely`, a label's candidates are its likeliest rows even where another leads. With
    `confident_half`, only the more confident half are candidates, unless the quota needs more.
    """
    probabilities, drawn = np.nan_to_num(np.exp(log_probs)), []
    for label, quota in enumerate(quotas):
        confidence = probabilities[:, label]
        ranked = [row for row in np.argsort(-confidence, kind="stable") if confidence[row] > 0]
        is_predicted = (probabilities.argmax(axis=1) == label) & (confidence > 0)
        predicted = np.flatnonzero(is_predicted).tolist()
        if quota and not predicted and not most_likely:
            warn(
                f"Some teachers never predicted '{labels[label]}', so its likeliest rows were used."
            )
        # In a small pool, a label's hundred likeliest rows would be most of the others' too.
        likeliest = ranked[: min(MAX_LIKELIEST_ROWS, max(1, len(confidence) // len(quotas)))]
        candidates = likeliest if most_likely or not predicted else predicted
        if confident_half:
            candidates = sorted(candidates, key=lambda row: -confidence[row])
            candidates = candidates[: max(quota, len(candidates) // 2)]
        if quota > len(candidates):
            warn(f"Too few rows look like '{labels[label]}', so iPET repeats some. Raise --pool.")
        candidates = candidates * math.ceil(quota / max(1, len(candidates)))
        # Sorting by Exponential(rate=weight) samples is a weighted draw without replacement.
        candidates.sort(key=lambda row: generator.expovariate(confidence[row]))
        drawn += [(int(row), label) for row in candidates[:quota]]
    return drawn
