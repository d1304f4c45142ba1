"""Cross-validation and minimum description length (Perez, Kiela and Cho, 2021), as schedules.

A criterion is a list of blocks: learn from these rows, then score those. Lower is better.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from promptkit.data.splits import spread
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.feedback import warn

CRITERIA = ("cv", "mdl")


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

    def loss(self, block_losses: Sequence[Sequence[float]]) -> float:
        """Nats a row, over as many of the blocks as have been scored."""
        total = self.uniform_rows * self.uniform_loss + sum(map(math.fsum, block_losses))
        return total / (self.uniform_rows + sum(map(len, block_losses)))


def schedule(criterion: str, labels: Sequence[Hashable], folds: int, classes: int) -> Schedule:
    """`labels` are those of rows already in random order."""
    require_choice("criterion", criterion, CRITERIA)
    require_at_least(2, folds=folds)
    if len(labels) < 2:
        raise InputError("Choosing needs two labelled rows or more.")
    order = spread(labels)
    if criterion == "mdl":
        return _online_code(order, folds, classes)
    rarest = max(2, min(Counter(labels).values()))
    if rarest < folds:
        warn(f"A class has too few rows for {folds} folds, so {rarest} were used.")
    return Schedule(k_fold(order, min(folds, rarest)))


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
    edges = [start + j * (end - start) // count for j in range(count + 1)]
    return list(zip(edges, edges[1:], strict=False))
