"""Choosing a probe and its sign from a few labels, and testing whether the choice beats chance.

A probe's direction is fixed by then. All that a fold learns is one signed scale, taken from a
grid, so the losses of every probe, scale and label can be tabled once and summed for any fold
and any permutation of the labels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from promptkit.selection.criteria import Schedule

PERMUTATIONS = 999
SIGNIFICANCE = 0.05

_SIZES = np.geomspace(0.05, 10, 16)
SCALES = np.concatenate([_SIZES, -_SIZES])
# A Gaussian prior keeps a fold that happens to be separable from becoming overconfident.
_PRIOR = SCALES**2 / (2 * 3.0**2)


@dataclass(frozen=True)
class Choice:
    """The probe that won, by its number, and how to scale its scores."""

    probe: int
    scale: float
    """Its sign says which side is true, and its size turns scores into probabilities."""
    losses: np.ndarray
    """Each probe's CV or MDL loss."""


def _label_losses(scores: np.ndarray) -> np.ndarray:
    """(probes, rows, labels) to (probes, scales, rows, labels)."""
    return -log_softmax(np.nan_to_num(scores)[:, None] * SCALES[:, None, None], axis=-1)


def fitted_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The signed scale under which one probe's (rows, labels) scores best give the labels."""
    losses = _label_losses(scores[None])[0][:, np.arange(len(labels)), labels]
    return float(SCALES[(losses.sum(axis=-1) + _PRIOR).argmin()])


class Chooser:
    """Ranks fixed probes by their CV or MDL loss on the labelled rows."""

    def __init__(self, scores: np.ndarray, schedule: Schedule) -> None:
        """`scores` is (probes, rows, labels), of about unit spread, NaN where a row is skipped."""
        self._scores, self._table, self._schedule = scores, _label_losses(scores), schedule

    def choose(self, labels: np.ndarray, unlabelled: np.ndarray | None = None) -> Choice:
        """The probe with the lowest loss or, given scores of unlabelled rows, the most typical.

        A few labels leave many probes all but level, and the lowest loss is partly luck. So they
        vote on the unlabelled rows, each weighted by how likely it finds the labels, and the one
        whose answers agree best with the vote wins.
        """
        losses = self.losses(labels)
        scales = np.array([fitted_scale(own, labels) for own in self._scores])
        agreement = np.zeros(len(losses))
        if unlabelled is not None:
            chances = softmax(np.nan_to_num(unlabelled) * scales[:, None, None], axis=-1)
            vote = np.tensordot(softmax(-len(labels) * losses), chances, axes=1)
            # A probe that skips a row, or cannot tell its answers apart, is guessing there.
            answers = chances == chances.max(axis=-1, keepdims=True)
            agreement = (vote * answers / answers.sum(axis=-1, keepdims=True)).sum(axis=(1, 2))
        probe = int(np.lexsort((losses, -agreement))[0])
        return Choice(probe, float(scales[probe]), losses)

    def losses(self, labels: np.ndarray) -> np.ndarray:
        table, schedule = self._row_losses(labels), self._schedule
        total = np.full(len(table), schedule.uniform_rows * schedule.uniform_loss)
        for block in schedule.blocks:
            scale = (table[:, :, block.train].sum(axis=-1) + _PRIOR).argmin(axis=1)
            total += table[np.arange(len(table)), scale][:, block.test].sum(axis=-1)
        return total / len(labels)

    def p_value(self, labels: np.ndarray, seed: int) -> float:
        """How often shuffled labels, given the same free choice of probe, do as well."""
        generator, observed = np.random.default_rng(seed), self.losses(labels).min()
        shuffles = (generator.permutation(labels) for _ in range(PERMUTATIONS))
        as_good = sum(self.losses(shuffle).min() <= observed + 1e-12 for shuffle in shuffles)
        return float(as_good + 1) / (PERMUTATIONS + 1)

    def _row_losses(self, labels: np.ndarray) -> np.ndarray:
        """(probes, scales, rows): the loss of each row's own label."""
        return self._table[:, :, np.arange(len(labels)), labels]
