"""Linear heads on the frozen models' views, and their weighted sum."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from promptkit.methods.fit.ridge import Ridge
from promptkit.methods.fit.views import Views
from promptkit.selection.stacking import spread_of

_NAMES_SPREAD = 2.0
"""The standard deviation of zero-shot logits, which have no labels to be scaled by."""


@dataclass(frozen=True)
class Projection:
    """Label scores that need no fitting: from label words, or from the labels' embedded names."""

    matrix: np.ndarray
    """(features, labels)"""
    means: np.ndarray
    """(labels,): each label's mean score over the training rows, which is taken off."""

    @classmethod
    def centred(cls, matrix: np.ndarray, features: np.ndarray) -> "Projection":
        return cls(matrix, features.mean(axis=0) @ matrix)

    @classmethod
    def of_names(cls, names: np.ndarray, embeddings: np.ndarray) -> "Projection":
        """A zero-shot classifier: logits from a row's similarity to each label's embedded name.

        Only half of the rows' mean is taken off. All of it would even out a skewed mix of classes.
        """
        centre = embeddings.mean(axis=0) / 2
        matrix = ((names - centre) / np.linalg.norm(names - centre, axis=1, keepdims=True)).T
        matrix *= _NAMES_SPREAD / max(spread_of((embeddings - centre) @ matrix), 1e-6)
        return cls(matrix, centre @ matrix)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.matrix - self.means

    def for_labels(self, labels: np.ndarray) -> "Projection":
        return replace(self, matrix=self.matrix[:, labels], means=self.means[labels])

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(array) for name, array in vars(self).items()}


@dataclass(frozen=True)
class Heads:
    """A weighted sum of linear heads, and of the log of each label's share of the rows."""

    heads: Mapping[str, Ridge | Projection]
    """Each is named for the view that it reads, with anything after a colon to tell it apart."""
    log_shares: np.ndarray
    weights: Mapping[str, float]

    @classmethod
    def sum(cls, terms: Iterable[tuple["Heads", float]]) -> "Heads":
        """Several sets of heads, each with a weight, as one. Their names must differ."""
        heads, weights, offsets = dict[str, Ridge | Projection](), {"shares": 1.0}, []
        for term, factor in terms:
            for name in filter(term.weights.get, term.heads):  # Those whose weight is not zero.
                heads[name], weights[name] = term.heads[name], factor * term.weights[name]
            offsets.append(factor * term.weights["shares"] * term.log_shares)
        return cls(heads, np.sum(offsets, axis=0), weights)

    def logits(self, views: Views) -> np.ndarray:
        total = np.tile(self.weights["shares"] * self.log_shares, (len(views["embedding"]), 1))
        for name, head in self.heads.items():
            total += self.weights[name] * head.scores(views[name.split(":")[0]])
        return total
