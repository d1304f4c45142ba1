"""Learning from the blank rows, once some classifier has guessed their labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from promptkit.methods.fit.blend import HeadsLearner
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.ridge import stacked
from promptkit.methods.fit.views import STATE_VIEWS, pick
from promptkit.selection.stacking import spread_of

WORTH = 0.2
"""What a guessed row counts for, beside a labelled one."""
_SHARPNESS, _SPREAD, _MOST_LEFT_FREE = 2.5, 2.0, 50


def standardised(scores: np.ndarray) -> np.ndarray:
    return scores / max(spread_of(scores), 1e-9)


def guessed_labels(logits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Soft labels for the pool, from a classifier that has learnt the labels `wanted`.

    Among very many classes a few draw in their neighbours' rows, so the totals are pulled halfway
    to the labelled rows' mix. Otherwise they are left free, since the true mix may be uneven.
    """
    chances = softmax(_SHARPNESS * standardised(logits), axis=1)
    if logits.shape[1] <= _MOST_LEFT_FREE:
        return chances
    totals, factors = wanted.sum(axis=0) + 1, np.ones(logits.shape[1])
    for _ in range(20):
        drawn = (chances / (chances @ factors)[:, None]).mean(axis=0) * factors
        factors *= totals / totals.sum() / drawn
    chances *= np.sqrt(factors)
    return chances / chances.sum(axis=1, keepdims=True)


def heads_on_pool(
    readings: Readings, mark: str, among: Sequence[int], guessed: np.ndarray
) -> tuple[Heads, int]:
    """Heads fitted on the rows numbered `among`, and on the first pool rows as `guessed`."""
    tables, pattern = readings.tables, readings.choice.pattern
    own, pool = tables.of(pattern, among), pick(readings.pool_views, range(len(guessed)))
    wanted = np.concatenate([tables.wanted[list(among)], guessed])
    worth = np.append(np.ones(len(among)), np.full(len(guessed), WORTH))
    names = [f"{view}:{mark}" for view in (*STATE_VIEWS, "similarity") if view in pool]
    heads, weights = {}, {}
    for name in (f"embedding:kernel {mark}", *names):
        view = name.split(":")[0]
        views = {view: stacked(own[view], pool[view])}
        head, left_out = tables.regression(name, views, wanted, worth)
        # With the shares put back, the head keeps what the pool shows of the classes' mix.
        heads[name] = replace(head, bias=head.bias + wanted.mean(axis=0))
        weights[name] = _SPREAD / max(spread_of(left_out), 1e-9)
        weights[name] *= 1 / 2 / len(names) if name in names else 1 / (1 + bool(names))
    return Heads(heads, np.zeros(tables.classes), {**weights, "shares": 0.0}), pattern


class PoolLearner(HeadsLearner):
    """One round of self-training, in which the whole frozen blend teaches each view."""

    name = "blank rows"

    def suits(self, readings: Readings) -> bool:
        return readings.has_pool

    def heads(self, readings: Readings, among: Sequence[int]) -> tuple[Heads, int]:
        # The pool is read under one pattern, so that is the one that every fold must use.
        teacher = readings.choose(among, readings.choice.pattern).heads
        wanted = readings.tables.wanted[list(among)]
        guessed = guessed_labels(teacher.logits(readings.pool_views), wanted)
        return heads_on_pool(readings, "pool", among, guessed)
