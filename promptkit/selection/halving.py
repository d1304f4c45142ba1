"""Successive halving: spend little on every candidate, and more only on those still ahead."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from promptkit.runs.trials import Trials
from promptkit.selection.criteria import Block, Schedule

Learner = Callable[[int, Block], Sequence[float]]
"""Given a candidate's number and a block, the loss of each of the block's test rows."""


@dataclass(frozen=True)
class Standing:
    candidate: int
    loss: float
    rows_scored: int


def successive_halving(
    candidates: Sequence[int],
    schedule: Schedule,
    learner: Learner,
    trials: Trials,
    stage: str,
    survivors: int,
) -> list[Standing]:
    """Rank the candidates, best first. Each round doubles the blocks and halves the field.

    At least `survivors` see every block. They rank above those that were dropped on fewer rows.
    """
    blocks = schedule.blocks
    losses: dict[int, list[list[float]]] = {candidate: [] for candidate in candidates}

    def trial(key: tuple[int, int]) -> list[float]:
        return [float(loss) for loss in learner(key[0], blocks[key[1]])]

    def standing(candidate: int) -> Standing:
        by_block = losses[candidate]
        return Standing(candidate, schedule.loss(by_block), sum(map(len, by_block)))

    alive, start = list(candidates), 0
    dropped: list[Standing] = []
    while True:
        end = len(blocks) if len(alive) <= survivors else min(len(blocks), max(1, 2 * start))
        keys = [(candidate, block) for candidate in alive for block in range(start, end)]
        for (candidate, _), result in zip(keys, trials.map(stage, keys, trial), strict=True):
            losses[candidate].append(result)
        ranked = sorted(map(standing, alive), key=lambda s: (s.loss, s.candidate))
        if end == len(blocks):
            return ranked + dropped
        keep = max(survivors, math.ceil(len(alive) / 2))
        alive = [standing.candidate for standing in ranked[:keep]]
        dropped, start = [s for s in ranked if s.candidate not in alive] + dropped, end
