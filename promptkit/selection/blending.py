"""Taking each prompt's bias toward a label out of its scores, and blending the best prompts.

A frozen model's raw loss mostly measures that bias. Scores here are (candidates, rows, labels),
with NaN for a row that a candidate skips, and `NO_ANSWER` for one that it does not answer.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load at first use, after a served model's first request.

from promptkit.data.targets import answered, unanswered
from promptkit.selection import criteria
from promptkit.selection.stacking import temper

_SPREAD = 1.2
"""The standard deviation that every candidate's logits are scaled to, so that losses compare."""
_TEMPERATURE = 3.0
"""The extra summed loss, in nats, that divides a candidate's weight by e."""
_MIN_SHARE = 0.1
"""Each member costs a pass over every row, which a smaller share does not pay for."""
_UNANSWERED_NATS = 2.0
"""What a row with no answer costs beyond a uniform guess: about as much as a wrong answer."""
_FOLDS, _MIN_ROWS_PER_CLASS = 8, 4


@dataclass(frozen=True)
class Calibration:
    offsets: np.ndarray
    """(candidates, labels): each label's mean score, with all the classes weighing the same."""
    scales: np.ndarray
    """(candidates,): the factors that give every candidate's logits one spread."""

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "Calibration":
        """Fit on labelled rows. Unlabelled ones will not do, as their class balance is unknown."""
        weights = answered(scores) / np.bincount(labels)[labels]
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        centred = _centred(scores)
        offsets = np.einsum("cr,crl->cl", weights, centred)
        variances = np.einsum("cr,cr->c", weights, ((centred - offsets[:, None]) ** 2).mean(axis=2))
        return cls(offsets, _SPREAD / np.sqrt(variances + 1e-6))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """The calibrated scores, which are zero for a row with no answer."""
        shifted = (_centred(scores) - self.offsets[:, None]) * self.scales[:, None, None]
        return np.where(answered(scores)[..., None], shifted, 0.0)


def _centred(scores: np.ndarray) -> np.ndarray:
    scores = np.where(answered(scores)[..., None], scores, 0.0)
    return scores - scores.mean(axis=2, keepdims=True)


def losses(scores: np.ndarray, labels: np.ndarray, criterion: str = "cv") -> np.ndarray:
    """Each candidate's CV or MDL loss in nats per row, with calibration as the learning step."""
    counts, all_rows = np.bincount(labels), tuple(range(len(labels)))
    rarest = int(counts[counts > 0].min())
    # Holding out one of a class's very few rows would mostly measure that row.
    schedule = criteria.Schedule((criteria.Block(all_rows, all_rows),))
    if rarest >= _MIN_ROWS_PER_CLASS:
        folds = min(_FOLDS, rarest)
        schedule = criteria.schedule(criterion, labels.tolist(), folds, scores.shape[2])
    # The calibration evens the classes out, so the loss does too.
    row_weights = len(labels) / np.count_nonzero(counts) / counts[labels]
    by_block = []
    for block in schedule.blocks:
        train, test = list(block.train), list(block.test)
        logits = Calibration.fit(scores[:, train], labels[train]).logits(scores[:, test])
        nats = -scipy.special.log_softmax(logits, axis=2)[:, range(len(test)), labels[test]]
        by_block.append((nats + _UNANSWERED_NATS * unanswered(scores[:, test])) * row_weights[test])
    return np.array([schedule.loss(candidate) for candidate in zip(*by_block, strict=True)])


def shares(mean_losses: np.ndarray, rows: int) -> np.ndarray:
    """Each candidate's weight in a blend."""
    return scipy.special.softmax(-mean_losses * rows / _TEMPERATURE)


def disagreements(pool_logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each candidate's summed cross-entropy against the blend's predictions on unlabelled rows."""
    blended = scipy.special.softmax(np.tensordot(weights, pool_logits, 1), axis=1)
    return -(blended * scipy.special.log_softmax(pool_logits, axis=2)).sum(axis=(1, 2))


def member_weights(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights for the candidates' logits, scaled so that their sum is well calibrated.

    The first candidate always stays. The others get zero if their share is small.
    """
    weights = weights / weights.sum()
    weights = np.where(weights < _MIN_SHARE, 0.0, weights)
    weights[0] = max(weights[0], _MIN_SHARE)
    # Where nothing beats chance the best factor is zero, which would leave no answer at all.
    return weights * max(temper(np.tensordot(weights, logits, 1), labels)[0], 0.1)
