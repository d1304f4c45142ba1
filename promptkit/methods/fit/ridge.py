"""Ridge regression onto the labels, whose leave-one-out scores have a closed form."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

PENALTY = 0.5
MOST_AT_ONCE = 3200
"""More rows are split into parts whose regressions are averaged, so that time grows linearly."""
_KERNEL_PENALTY, _SHARPNESS = 0.2, 1.5
# A large constant in the kernel is an unpenalised intercept. With none, centring would let a
# left-out row be read off from the others.
_INTERCEPT = 1e4

Features: TypeAlias = np.ndarray | sparse.csr_matrix
"""(rows, features), dense or sparse."""


@dataclass(frozen=True)
class Ridge:
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    anchors: np.ndarray | None = None
    """With these, `weights` apply to a row's kernel values with them, and not to its features."""

    def scores(self, features: Features) -> np.ndarray:
        """(rows, labels), less the labels' shares: zero where the features say nothing."""
        unit = _normalise(features, self.centre, self.scale)
        inputs = unit if self.anchors is None else _gaussian_kernel(unit, self.anchors)
        return inputs @ self.weights + self.bias

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(a) for name, a in vars(self).items() if a is not None}


def fit_ridge(
    features: Features,
    targets: np.ndarray,
    standardise: bool = False,
    kernel: bool = False,
    sample_weight: np.ndarray | None = None,
) -> tuple[Ridge, np.ndarray]:
    """The fitted model, and each row's scores from the model fitted without that row.

    `kernel` uses a Gaussian kernel, under which close classes do not mask each other as they do
    in a linear regression. `sample_weight` weighs the rows.
    """
    count, shares = len(targets), targets.mean(axis=0)
    centre = np.asarray(features.mean(axis=0)).ravel()
    # A few rows give a poor estimate of one coordinate's spread, so the median is added.
    spread = features.std(axis=0) if standardise else np.full_like(centre, 0.5)
    scale = 1 / (spread + np.median(spread) + 1e-9)
    row_weights = np.ones(count) if sample_weight is None else sample_weight
    penalties = (_KERNEL_PENALTY if kernel else PENALTY) / row_weights
    parts = np.array_split(np.random.default_rng(0).permutation(count), -(-count // MOST_AT_ONCE))
    # A left-out row's score is its fitted score, less its influence on the fit.
    duals, influence = np.zeros((2, *targets.shape), np.float32)
    weights, bias = np.zeros((len(centre), len(shares)), np.float32), -shares
    for part in parts:
        unit, penalty = _normalise(features[part], centre, scale), penalties[part]
        gram = _gaussian_kernel(unit, unit) if kernel else unit @ unit.T
        inverse = np.linalg.inv(gram.astype(float) + _INTERCEPT + np.diag(penalty))
        duals[part] = dual = inverse @ targets[part] / len(parts)
        influence[part] = dual * (1 / np.diag(inverse) - penalty)[:, None]
        weights, bias = weights + unit.T @ duals[part], bias + _INTERCEPT * dual.sum(axis=0)
    anchors = _normalise(features, centre, scale) if kernel else None
    ridge = Ridge(centre, scale, duals if kernel else weights, bias.astype(np.float32), anchors)
    # The left-out row is also taken out of the shares that are subtracted.
    left_out = (targets - shares) / max(count - 1, 1) - influence
    for part in parts:
        left_out[part] += ridge.scores(features[part])
    return ridge, left_out


def stacked(*blocks: Features) -> Features:
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def _gaussian_kernel(unit: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (unit @ anchors.T - 1))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _normalise(features: Features, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The features as the regression sees them: centred, scaled, and each row of length one."""
    dense = features if isinstance(features, np.ndarray) else features.toarray()
    return unit_rows((dense - centre) * scale)
