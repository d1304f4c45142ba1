"""Cross-validation and minimum description length (Perez, Kiela and Cho, 2021), as schedules.

A criterion is a list of blocks: learn from these rows, then score those. Lower is better.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, stdev

from promptkit.data.splits import shuffled, spread
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.feedback import warn
from promptkit.lazy import in_blocks

CRITERIA = ("cv", "mdl", "loo", "conservative")


@dataclass(frozen=True)
class Block:
    train: tuple[int, ...]
    test: tuple[int, ...]


@dataclass(frozen=True)
class Schedule:
    blocks: tuple[Block, ...]
    uniform_rows: int = 0
    """Rows that MDL sends before it has learnt anything."""
    uniform_loss: float = 0.0
    """What each of those costs: the log of the number of labels."""
    alpha: float = 0.0
    """Conservative CV adds this many standard deviations of the blocks' losses."""

    def loss(self, block_losses: Sequence[Sequence[float]]) -> float:
        """The mean loss in nats per row, over the blocks that have been scored so far."""
        total = self.uniform_rows * self.uniform_loss + sum(map(math.fsum, block_losses))
        mean = total / (self.uniform_rows + sum(map(len, block_losses)))
        if self.alpha and len(block_losses) > 1:
            return mean + self.alpha * stdev(map(fmean, block_losses))
        return mean


def schedule(criterion: str, labels: Sequence[Hashable], folds: int, classes: int) -> Schedule:
    """The criterion's blocks, for rows with these `labels` that are already in random order."""
    require_choice("criterion", criterion, CRITERIA)
    require_at_least(2, folds=folds)
    if len(labels) < 2:
        raise InputError("Choosing needs two labelled rows or more.")
    order = spread(labels)
    if criterion == "mdl":
        return _online_code(order, folds, classes)
    if criterion == "loo":
        return Schedule(k_fold(order, len(order)))
    rarest = max(2, min(Counter(labels).values()))
    if rarest < folds:
        warn(f"A class has too few rows for {folds} folds, so {rarest} were used.")
    return Schedule(k_fold(order, min(folds, rarest)), alpha=float(criterion == "conservative"))


def in_context(criterion: str, labels: Sequence[Hashable], folds: int, classes: int) -> Schedule:
    """The schedule for in-context learning, which scores each row given only those before it."""
    order = tuple(spread(labels))
    if criterion == "mdl":
        return Schedule((Block(order, order),))
    if criterion == "cv":
        return schedule(criterion, labels, folds, classes)
    # In the rotations of one ordering, each row comes last once and takes each place once.
    rotations = (order[start:] + order[:start] for start in range(len(order)))
    return Schedule(tuple(Block(rows[:-1], rows[-1:]) for rows in rotations))


def frozen(rows: int, size: int) -> Schedule:
    """Blocks with no training rows. They only let a hopeless candidate be dropped early."""
    return Schedule(tuple(Block((), tuple(test)) for test in in_blocks(range(rows), size)))


def repeated(
    build: Callable[[Sequence[Hashable]], Schedule],
    labels: Sequence[Hashable],
    times: int,
    seed: int,
) -> Schedule:
    """One criterion over several orderings of the rows, starting with their present order."""
    rows = range(len(labels))
    orders = [rows, *(shuffled(rows, seed, f"ordering {n}") for n in range(1, times))]
    schedules = [build([labels[row] for row in order]) for order in orders]
    blocks = tuple(
        Block(tuple(order[n] for n in block.train), tuple(order[n] for n in block.test))
        for order, repeat in zip(orders, schedules, strict=True)
        for block in repeat.blocks
    )
    return replace(schedules[0], blocks=blocks, uniform_rows=times * schedules[0].uniform_rows)


def k_fold(order: Sequence[int], folds: int) -> tuple[Block, ...]:
    return tuple(
        Block((*order[:start], *order[end:]), tuple(order[start:end]))
        for start, end in _slices(0, len(order), folds)
    )


def _online_code(order: Sequence[int], blocks: int, classes: int) -> Schedule:
    first = len(order) // 2
    slices = _slices(first, len(order), min(blocks, len(order) - first))
    online = tuple(Block(tuple(order[:start]), tuple(order[start:end])) for start, end in slices)
    return Schedule(online, first, math.log(classes))


def _slices(start: int, end: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(start + n * (end - start) // count for n in range(count + 1)))
