"""Choosing a probe and its sign from a few labels, and testing whether the choice beats chance.

A probe's direction is fixed by then. All that a fold learns is one signed scale, taken from a
grid, so the losses of every probe, scale and label can be computed once and summed for any fold
and any permutation of the labels.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from promptkit.selection.criteria import Schedule

PERMUTATIONS = 999
SIGNIFICANCE = 0.05

_MAGNITUDES = np.geomspace(0.05, 10, 16)
SCALES = np.concatenate([_MAGNITUDES, -_MAGNITUDES])
# A Gaussian prior keeps a fold that happens to be separable from becoming overconfident.
_PRIOR = SCALES**2 / (2 * 3.0**2)


def _label_losses(scores: np.ndarray) -> np.ndarray:
    """(probes, rows, labels) scores to (probes, scales, rows, labels) cross-entropies."""
    return -log_softmax(np.nan_to_num(scores)[:, None] * SCALES[:, None, None], axis=-1)


def fitted_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The signed scale under which one probe's (rows, labels) scores best fit the labels."""
    losses = _label_losses(scores[None])[0][:, np.arange(len(labels)), labels]
    return float(SCALES[_best_scales(losses)])


def _best_scales(losses: np.ndarray) -> np.ndarray:
    """(..., scales, rows) losses to the (...) indices in SCALES that fit the rows best."""
    return (losses.sum(axis=-1) + _PRIOR).argmin(axis=-1)


def leading_shares(scores: np.ndarray) -> np.ndarray:
    """1 for the answer that leads along the last axis, and equal shares of it in a tie."""
    best = scores == scores.max(axis=-1, keepdims=True)
    return best / np.maximum(best.sum(axis=-1, keepdims=True), 1)


class Chooser:
    """Ranks fixed probes by their CV or MDL loss on the labelled rows."""

    def __init__(self, scores: np.ndarray, schedule: Schedule) -> None:
        """`scores` is (probes, rows, labels), of about unit spread, NaN where a row is skipped."""
        self._losses, self._schedule = _label_losses(scores), schedule

    def choose(self, labels: np.ndarray, unlabelled: np.ndarray) -> tuple[int, float, float]:
        """The best probe's number, the signed scale that makes its scores logits, and its loss.

        A few labels leave many probes almost tied, and the lowest loss is partly luck. So they
        vote on the `unlabelled` rows, each weighted by how likely it finds the labels, and the one
        whose answers agree best with the vote wins.
        """
        losses, scales = self.losses(labels), SCALES[_best_scales(self._row_losses(labels))]
        # A probe that skips a row, or cannot tell its answers apart, is guessing there.
        probabilities = softmax(np.nan_to_num(unlabelled) * scales[:, None, None], axis=-1)
        vote = np.tensordot(softmax(-len(labels) * losses), probabilities, axes=1)
        agreement = (vote * leading_shares(probabilities)).sum(axis=(1, 2))
        probe = int(np.lexsort((losses, -agreement))[0])
        return probe, float(scales[probe]), float(losses[probe])

    def losses(self, labels: np.ndarray) -> np.ndarray:
        table, schedule = self._row_losses(labels), self._schedule
        total = np.full(len(table), schedule.uniform_rows * schedule.uniform_loss)
        for block in schedule.blocks:
            scale = _best_scales(table[:, :, block.train])
            total += table[np.arange(len(table)), scale][:, block.test].sum(axis=-1)
        return total / len(labels)

    def p_value(self, labels: np.ndarray, seed: int) -> float:
        """How often shuffled labels, given the same free choice of probe, do as well."""
        generator, observed = np.random.default_rng(seed), self.losses(labels).min()
        shuffles = (generator.permutation(labels) for _ in range(PERMUTATIONS))
        as_good = sum(self.losses(shuffle).min() <= observed + 1e-12 for shuffle in shuffles)
        return float(as_good + 1) / (PERMUTATIONS + 1)

    def _row_losses(self, labels: np.ndarray) -> np.ndarray:
        """(probes, scales, rows): the loss of each row's label."""
        return self._losses[:, :, np.arange(len(labels)), labels]
