"""Weights for blending several learners, from their out-of-fold scores."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

SHRINKAGE = 4.0
"""How hard the weights are pulled together. A few rows move them little, and many freely."""

_SCALES = np.concatenate([[0.0], np.geomspace(0.05, 10, 30)])
_SCALE_PRIOR = _SCALES**2 / (2 * 3.0**2)


def temper(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The factor that makes (rows, labels) scores into the best logits, and their mean loss."""
    spread = float((scores - scores.mean(axis=1, keepdims=True)).std())
    unit = 1 / spread if spread > 1e-9 else 0.0
    log_probs = log_softmax(_SCALES[:, None, None] * unit * scores, axis=-1)
    losses = -log_probs[:, np.arange(len(labels)), labels].sum(axis=1)
    best = int((losses + _SCALE_PRIOR).argmin())
    return float(_SCALES[best] * unit), float(losses[best] / len(labels))


def stack(
    scores: Mapping[str, np.ndarray], labels: np.ndarray, shrinkage: float = SHRINKAGE
) -> dict[str, float]:
    """Non-negative weights whose sum over the learners' scores gives calibrated logits.

    Each learner is first tempered alone. An even sum of those is hard to beat on a few rows, so
    the likelihood has to pay for every departure from it.
    """
    factors = np.array([temper(own, labels)[0] for own in scores.values()])
    logits = np.stack(list(scores.values())) * factors[:, None, None]
    gold = np.eye(logits.shape[-1])[labels]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = log_softmax(np.tensordot(weights, logits, 1), axis=-1)
        apart, excess = weights - weights.mean(), weights.sum() - 1
        loss = -(gold * log_probs).sum() + shrinkage * apart @ apart + excess**2
        slope = np.tensordot(logits, np.exp(log_probs) - gold, 2)
        return loss, slope + 2 * shrinkage * apart + 2 * excess

    even = np.full(len(logits), 1 / len(logits))
    found = minimize(objective, even, jac=True, bounds=[(0, None)] * len(even)).x
    return dict(zip(scores, (found * factors).tolist(), strict=True))


def blend(scores: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return log_softmax(sum(weight * scores[name] for name, weight in weights.items()), axis=-1)
