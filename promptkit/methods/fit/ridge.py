"""Ridge regression onto the labels, whose leave-one-out scores have a closed form."""

from dataclasses import dataclass

import numpy as np

PENALTY = 0.5
# A large constant in the kernel is an unpenalised intercept. With none, centring would let a
# left-out row be read off from the others.
_INTERCEPT = 1e4


@dataclass(frozen=True)
class Ridge:
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def unit(self, features: np.ndarray) -> np.ndarray:
        """The features as the regression sees them: centred, scaled, and each row of length one."""
        return _unit(features, self.centre, self.scale)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(rows, labels), less the labels' shares: zero where the features say nothing."""
        return self.unit(features) @ self.weights + self.bias


def fit_ridge(
    features: np.ndarray, wanted: np.ndarray, standardise: bool = False
) -> tuple[Ridge, np.ndarray]:
    """The fitted model, and each row's scores from the model fitted without that row."""
    centre, spread = features.mean(axis=0), features.std(axis=0)
    # A few rows give a poor estimate of one coordinate's spread, so it is pulled toward the usual.
    scale = 1 / (spread + np.median(spread) + 1e-9) if standardise else np.ones_like(spread)
    unit = _unit(features, centre, scale)
    kernel = (unit @ unit.T).astype(float) + _INTERCEPT
    inverse = np.linalg.inv(kernel + PENALTY * np.eye(len(unit)))
    dual, shares = inverse @ wanted, wanted.mean(axis=0)
    others_shares = (wanted.sum(axis=0) - wanted) / (len(unit) - 1)
    left_out = wanted - dual / np.diag(inverse)[:, None] - others_shares
    weights = unit.T @ dual.astype(unit.dtype)
    return Ridge(centre, scale, weights, _INTERCEPT * dual.sum(axis=0) - shares), left_out


def _unit(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    shifted = (features - centre) * scale
    return shifted / (np.linalg.norm(shifted, axis=1, keepdims=True) + 1e-9)
