"""Weights for blending several learners, from their out-of-fold scores."""

from collections.abc import Mapping

import numpy as np
import scipy

SHRINKAGE = 4.0
"""How hard the weights are pulled together. A few rows move them little, and many freely."""

_MAX_CELLS = 300_000
_SCALES = np.concatenate([[0.0], np.geomspace(0.05, 10, 30)])
_SCALE_PRIOR = _SCALES**2 / (2 * 3.0**2)


def spread_of(scores: np.ndarray) -> float:
    """The standard deviation of (rows, labels) scores about each row's mean."""
    return float((scores - scores.mean(axis=1, keepdims=True)).std())


def _subsample(scores: np.ndarray) -> slice:
    """Evenly spaced rows, to bound memory. A few weights need no more to be fitted well."""
    return slice(None, None, -(-scores.size // _MAX_CELLS))


def temper(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Temperature scaling: the best factor for (rows, labels) scores, and the mean loss there."""
    scores, labels = scores[_subsample(scores)], labels[_subsample(scores)]
    spread = spread_of(scores)
    unit = 1 / spread if spread > 1e-9 else 0.0
    log_probs = scipy.special.log_softmax(_SCALES[:, None, None] * unit * scores, axis=-1)
    losses = -log_probs[:, np.arange(len(labels)), labels].sum(axis=1)
    best = int((losses + _SCALE_PRIOR).argmin())
    return float(_SCALES[best] * unit), float(losses[best] / len(labels))


def stack(
    scores: Mapping[str, np.ndarray], labels: np.ndarray, shrinkage: float = SHRINKAGE
) -> dict[str, float]:
    """Non-negative weights for the learners' scores, whose sum is then calibrated logits.

    Each learner is first tempered alone. An even sum of those is hard to beat on a few rows, so
    the likelihood has to pay for every departure from it.
    """
    sample = _subsample(next(iter(scores.values())))
    scores, labels = {name: table[sample] for name, table in scores.items()}, labels[sample]
    factors = np.array([temper(table, labels)[0] for table in scores.values()])
    logits = np.stack(list(scores.values())) * factors[:, None, None]
    gold = np.eye(logits.shape[-1])[labels]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = scipy.special.log_softmax(np.tensordot(weights, logits, 1), axis=-1)
        deviations, excess = weights - weights.mean(), weights.sum() - 1
        loss = -(gold * log_probs).sum() + shrinkage * deviations @ deviations + excess**2
        gradient = np.tensordot(logits, np.exp(log_probs) - gold, 2)
        return loss, gradient + 2 * shrinkage * deviations + 2 * excess

    even = np.full(len(logits), 1 / len(logits))
    weights = scipy.optimize.minimize(objective, even, jac=True, bounds=[(0, None)] * len(even)).x
    return dict(zip(scores, (weights * factors).tolist(), strict=True))


def stack_several(
    scores: Mapping[str, np.ndarray], targets: np.ndarray
) -> tuple[dict[str, float], float]:
    """Weights for a multi-label task, and the threshold on their sum with the best micro-F1."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import precision_recall_curve

    features = np.stack([table[_subsample(targets)].ravel() for table in scores.values()], axis=1)
    gold, spreads = targets[_subsample(targets)].ravel(), features.std(axis=0) + 1e-9
    # The labels' shares may all be equal, and then have no spread to divide by.
    spreads[list(scores).index("shares")] = 1.0
    regression = LogisticRegression(C=0.3, max_iter=1000).fit(features / spreads, gold)
    weights = regression.coef_[0] / spreads
    precision, recall, thresholds = precision_recall_curve(gold, features @ weights)
    best = int((precision * recall / (precision + recall + 1e-9))[:-1].argmax())
    threshold = thresholds[max(best - 1, 0) : best + 1].mean()
    return dict(zip(scores, weights.tolist(), strict=True)), threshold


def blend(scores: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """The weighted sum, as logits."""
    return np.asarray(sum(weight * scores[name] for name, weight in weights.items()))
