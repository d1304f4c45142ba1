"""Removing what an answer word adds to every row, which a probe would otherwise learn.

A normaliser serves one template at one layer. It is fitted once, so a new row is scored alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.spatial.distance import cdist

_FLAT = 1e-5  # A spread below this share of the mean's norm is rounding error.
_SMALLEST_CLUSTER = 5


@dataclass(frozen=True)
class Normaliser:
    """The paper's normalisation: each answer's states are centred, and scaled to about one."""

    means: np.ndarray
    """(answers, hidden)"""
    scales: np.ndarray
    """(answers, 1). Zero where every row has the same state, or the same gaps between answers."""

    @classmethod
    def fit(cls, states: np.ndarray) -> Self:
        """`states` is (rows, answers, hidden)."""
        means = states.mean(axis=0, dtype=np.float64).astype(np.float32)
        unscaled = cls(means, np.ones((len(means), 1), np.float32), **cls._learn(states))
        floor = _FLAT * np.linalg.norm(means, axis=-1, keepdims=True)
        spread, raw_spread = (
            np.linalg.norm(centred, axis=-1, keepdims=True).mean(axis=0)
            for centred in (unscaled(states), states - means)
        )
        # Learnt positions make embeddings differ by row, but alike for every answer. A probe would
        # then read rounding error.
        contrasts = (states - means) - (states - means).mean(axis=1, keepdims=True)
        answers_differ = np.linalg.norm(contrasts, axis=-1).mean() > floor.max()
        target_norm = np.float32(np.sqrt(states.shape[-1]))
        varies = (np.minimum(spread, raw_spread) > floor) & answers_differ
        return replace(unscaled, scales=np.divide(target_norm, spread, 0 * spread, where=varies))

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return self._centred(states) * self.scales

    def raw_direction(self, weights: np.ndarray) -> np.ndarray:
        """The direction that (hidden,) `weights` read, in the states as the model gives them."""
        return weights

    @classmethod
    def _learn(cls, states: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _centred(self, states: np.ndarray) -> np.ndarray:
        return states - self.means


@dataclass(frozen=True)
class Standardising(Normaliser):
    """Each feature is scaled as well, since a few huge ones can swamp the rest."""

    spreads: np.ndarray

    @classmethod
    def _learn(cls, states: np.ndarray) -> dict[str, np.ndarray]:
        spreads = (states - states.mean(axis=0)).std(axis=(0, 1))
        # Relative to their mean, so that the states keep their size.
        return {"spreads": np.maximum(spreads / (spreads.mean() or 1), 1e-3)}

    def _centred(self, states: np.ndarray) -> np.ndarray:
        return (states - self.means) / self.spreads

    def raw_direction(self, weights: np.ndarray) -> np.ndarray:
        return weights / self.spreads


@dataclass(frozen=True)
class Erasing(Normaliser):
    """LEACE (Belrose et al., 2023): the least change that hides the answer from linear probes."""

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def _learn(cls, states: np.ndarray) -> dict[str, np.ndarray]:
        from concept_erasure import LeaceEraser  # Slow to import, and seldom needed.

        rows, answers, hidden = states.shape
        flat = torch.tensor(states.reshape(-1, hidden), dtype=torch.float64)
        if not flat.std(dim=0).any():
            return {"left": np.zeros((hidden, 1), "f"), "right": np.zeros((1, hidden), "f")}
        concepts = torch.eye(answers).repeat(rows, 1)
        # The limit on variance matters only to states that go back into a model.
        eraser = LeaceEraser.fit(flat, concepts, constrain_cov_trace=False)
        left, right = eraser.proj_left.float().numpy(), eraser.proj_right.float().numpy()
        return {"left": left, "right": right}

    def _centred(self, states: np.ndarray) -> np.ndarray:
        centred = states - self.means.mean(axis=0)
        return centred - centred @ self.right.T @ self.left.T

    def raw_direction(self, weights: np.ndarray) -> np.ndarray:
        return weights - weights @ self.left @ self.right


@dataclass(frozen=True)
class ByCluster(Normaliser):
    """Centring within clusters of similar rows (Laurito et al., 2024), to remove a distractor.

    A new row joins the cluster of its nearest training row. Outliers use the overall means.
    """

    midpoints: np.ndarray
    clusters: np.ndarray
    cluster_means: np.ndarray
    """(clusters + 1, answers, hidden). The last is for outliers, whose cluster number is -1."""

    @classmethod
    def _learn(cls, states: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.cluster import HDBSCAN  # Slow to import, and seldom needed.

        midpoints, clusters = states.mean(axis=1), np.full(len(states), -1)
        if len(states) >= 2 * _SMALLEST_CLUSTER:
            clusters = HDBSCAN(min_cluster_size=_SMALLEST_CLUSTER, copy=True).fit_predict(midpoints)
        groups = [states[clusters == number] for number in range(clusters.max() + 1)]
        means = np.stack([group.mean(axis=0) for group in (*groups, states)])
        return {"midpoints": midpoints, "clusters": clusters, "cluster_means": means}

    def _centred(self, states: np.ndarray) -> np.ndarray:
        nearest = cdist(np.nan_to_num(states.mean(axis=1)), self.midpoints).argmin(axis=1)
        return states - self.cluster_means[self.clusters[nearest]]


KINDS: Mapping[str, type[Normaliser]] = {
    "paper": Normaliser,
    "leace": Erasing,
    "cluster": ByCluster,
    "standard": Standardising,
}


@dataclass(frozen=True)
class Normalisers:
    """A normaliser per layer and template, for (layers, rows, templates, answers, hidden)."""

    kind: str
    grid: Sequence[Sequence[Normaliser]]
    """Indexed by layer, and then by template."""

    @classmethod
    def fit(cls, kind: str, states: np.ndarray) -> "Normalisers":
        def fit_present(sets: np.ndarray) -> Normaliser:
            return KINDS[kind].fit(sets[~np.isnan(sets[:, 0, 0])])

        return cls(kind, [list(map(fit_present, layer.swapaxes(0, 1))) for layer in states])

    def __call__(self, states: np.ndarray) -> np.ndarray:
        normalised = np.empty(states.shape, np.float32)
        for layer, template in np.ndindex(len(self.grid), len(self.grid[0])):
            normalised[layer, :, template] = self.grid[layer][template](states[layer, :, template])
        return normalised

    @property
    def informative(self) -> np.ndarray:
        """(layers, templates): whether the states tell any rows apart."""
        return np.array([[normaliser.scales.any() for normaliser in layer] for layer in self.grid])

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays of the first layer's normalisers, by name, for saving."""
        templates = enumerate(map(vars, self.grid[0]))
        return {f"template.{n}.{name}": arrays[name] for n, arrays in templates for name in arrays}

    @classmethod
    def from_arrays(cls, kind: str, arrays: Mapping[str, np.ndarray]) -> "Normalisers":
        by_template: dict[int, dict[str, np.ndarray]] = {}
        for key, array in arrays.items():
            _, number, name = key.split(".")
            by_template.setdefault(int(number), {})[name] = array
        return cls(kind, [[KINDS[kind](**by_template[number]) for number in sorted(by_template)]])
