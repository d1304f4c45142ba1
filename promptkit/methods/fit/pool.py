"""Learning from the pool: blank rows to which some classifier has given pseudo-labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from promptkit.methods.fit.blend import HeadsLearner
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.ridge import stacked
from promptkit.methods.fit.views import STATE_VIEWS, take_rows
from promptkit.selection.stacking import spread_of

POOL_WEIGHT = 0.2
"""A pseudo-labelled row's weight, where a labelled row's is 1."""
_SHARPNESS, _SPREAD, _MANY_CLASSES = 2.5, 2.0, 50


def standardised(scores: np.ndarray) -> np.ndarray:
    return scores / max(spread_of(scores), 1e-9)


def pseudo_labels(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Soft labels for the pool, from the `logits` of a classifier that was fitted on `targets`.

    With very many classes, a few attract their neighbours' rows, so the class totals are pulled
    halfway to those of `targets`. With fewer they are left free, as the true mix may be uneven.
    """
    probabilities = softmax(_SHARPNESS * standardised(logits), axis=1)
    if logits.shape[1] <= _MANY_CLASSES:
        return probabilities
    totals, factors = targets.sum(axis=0) + 1, np.ones(logits.shape[1])
    for _ in range(20):
        shares = (probabilities / (probabilities @ factors)[:, None]).mean(axis=0) * factors
        factors *= totals / totals.sum() / shares
    probabilities *= np.sqrt(factors)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def heads_on_pool(
    readings: Readings, suffix: str, indices: Sequence[int], pool_targets: np.ndarray
) -> tuple[Heads, int]:
    """Heads fitted on the labelled rows at `indices`, and on pool rows with `pool_targets`."""
    tables, pattern = readings.tables, readings.choice.pattern
    labelled = tables.row_views(pattern, indices)
    pool = take_rows(readings.pool_views, range(len(pool_targets)))
    targets = np.concatenate([tables.targets[list(indices)], pool_targets])
    row_weights = np.append(np.ones(len(indices)), np.full(len(pool_targets), POOL_WEIGHT))
    names = [f"{view}:{suffix}" for view in (*STATE_VIEWS, "similarity") if view in pool]
    heads, weights = {}, {}
    for name in (f"embedding:kernel {suffix}", *names):
        view = name.split(":")[0]
        views = {view: stacked(labelled[view], pool[view])}
        head, left_out = tables.regression(name, views, targets, row_weights)
        # Ridge subtracts the class shares. Adding them back keeps the pool's mix of classes.
        heads[name] = replace(head, bias=head.bias + targets.mean(axis=0))
        weights[name] = _SPREAD / max(spread_of(left_out), 1e-9)
        # The kernel head has half of the weight, and any others share the rest.
        weights[name] *= 1 / 2 / len(names) if name in names else 1 / (1 + bool(names))
    return Heads(heads, np.zeros(tables.class_count), {**weights, "shares": 0.0}), pattern


class PoolLearner(HeadsLearner):
    """One round of self-training, in which the whole frozen blend teaches each view."""

    name = "blank rows"

    def suits(self, readings: Readings) -> bool:
        return readings.has_pool

    def heads(self, readings: Readings, indices: Sequence[int]) -> tuple[Heads, int]:
        # The pool is read under one pattern, so that is the one that every fold must use.
        teacher = readings.choose(indices, readings.choice.pattern).heads
        targets = readings.tables.targets[list(indices)]
        pool_targets = pseudo_labels(teacher.logits(readings.pool_views), targets)
        return heads_on_pool(readings, "pool", indices, pool_targets)
