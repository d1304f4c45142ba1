"""Choosing a pattern, label words and blend weights from tables of frozen features.

No model runs here, so the whole choice is cheap to repeat inside outer folds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.data.splits import spread
from promptkit.methods.fit.proposals import Columns, Verbalizer
from promptkit.methods.fit.ridge import Ridge, fit_ridge
from promptkit.methods.fit.views import STATE_VIEWS, Views
from promptkit.selection.criteria import Block, k_fold
from promptkit.selection.stacking import blend, stack, temper

FOLDS = 8
_TIE = 1e-5
# There are many heads and few rows, so these weights are held closer than the learners' are.
_HEAD_SHRINKAGE = 10.0


def folds(labels: np.ndarray, most: int = FOLDS) -> tuple[Block, ...]:
    """Up to `most` cross-validation folds, with the classes spread over them."""
    return k_fold(spread(labels.tolist()), min(most, len(labels)))


@dataclass(frozen=True)
class Projection:
    """Label scores that need no fitting: label words at the slot, or names among embeddings."""

    matrix: np.ndarray
    """(features, labels)"""
    means: np.ndarray
    """(labels,): each label's mean score over the training rows, which is taken off."""

    @classmethod
    def centred(cls, matrix: np.ndarray, features: np.ndarray) -> "Projection":
        return cls(matrix, features.mean(axis=0) @ matrix)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.matrix - self.means


@dataclass(frozen=True)
class Heads:
    """A weighted sum of linear heads, and of the log of each label's share of the rows."""

    heads: Mapping[str, Ridge | Projection]
    """Each is named for the view that it reads, with anything after a colon to tell it apart."""
    log_shares: np.ndarray
    weights: Mapping[str, float]

    def log_probs(self, views: Views) -> np.ndarray:
        scores = {name: head.scores(views[name.split(":")[0]]) for name, head in self.heads.items()}
        shares = np.tile(self.log_shares, (len(views["words"]), 1))
        return blend({**scores, "shares": shares}, self.weights)


@dataclass(frozen=True)
class Choice:
    """The pattern, the label words and the frozen heads that some rows led to."""

    pattern: int
    verbalizer: str
    """Where the label words came from: `label names`, `search`, or a stock set."""
    columns: Columns
    heads: Heads


@dataclass(frozen=True)
class Tables:
    """The frozen features and the labels of all the rows, to choose from any of them."""

    views: Mapping[int, Views]
    """Every labelled row's views, under each pattern."""
    labels: np.ndarray
    classes: int
    verbalizers: Mapping[str, Verbalizer]
    names: np.ndarray | None = None
    """(labels, size): the embeddings of the labels' names, if those are words."""

    def choose(self, rows: Sequence[int]) -> Choice:
        """Everything is learnt from `rows` alone. Every verbalizer has a say in the blend."""
        pattern, best = self.best_prompt(rows)
        views, labels = self.of(pattern, rows), self.labels[list(rows)]
        wanted, words = np.eye(self.classes)[labels], views.pop("words")
        shares = np.log((wanted.sum(axis=0) + 1) / (len(labels) + self.classes))
        heads: dict[str, Ridge | Projection] = {}
        scores = {"shares": np.broadcast_to(shares, wanted.shape)}
        for view, features in views.items():
            heads[view], scores[view] = fit_ridge(features, wanted, standardise=view in STATE_VIEWS)
        for name, verbalizer in self.verbalizers.items():
            matrix = self._matrix(verbalizer(words, labels), words)
            heads[f"words:{name}"] = Projection.centred(matrix, words)
            scores[f"words:{name}"] = self._out_of_fold(verbalizer, words, labels)
        if self.names is not None:
            heads["embedding:names"] = Projection.centred(self.names.T, views["embedding"])
            scores["embedding:names"] = heads["embedding:names"].scores(views["embedding"])
        blended = Heads(heads, shares, stack(scores, labels, _HEAD_SHRINKAGE))
        return Choice(pattern, best, self.verbalizers[best](words, labels), blended)

    def best_prompt(self, rows: Sequence[int]) -> tuple[int, str]:
        """The pattern and verbalizer with the least CV loss."""
        labels, tried = self.labels[list(rows)], []
        for pattern in self.views:
            views = self.of(pattern, rows)
            slot = fit_ridge(views["slot"], np.eye(self.classes)[labels], standardise=True)[1]
            slot = temper(slot, labels)[0] * slot
            for name, verbalizer in self.verbalizers.items():
                words = self._out_of_fold(verbalizer, views["words"], labels)
                loss = temper(temper(words, labels)[0] * words + slot, labels)[1]
                tried.append((loss, (pattern, name)))
        # A few rows give ties, which go to the earlier proposal on every machine.
        least = min(loss for loss, _ in tried)
        return next(prompt for loss, prompt in tried if loss <= least + _TIE)

    def of(self, pattern: int, rows: Sequence[int]) -> Views:
        """These rows' views under one pattern."""
        return {name: view[list(rows)] for name, view in self.views[pattern].items()}

    def _out_of_fold(
        self, verbalizer: Verbalizer, words: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        scores, centred = np.zeros((len(labels), self.classes)), words - words.mean(axis=0)
        for block in folds(labels):
            train, test = list(block.train), list(block.test)
            columns = verbalizer(words[train], labels[train])
            scores[test] = centred[test] @ self._matrix(columns, words)
        return scores

    def _matrix(self, columns: Columns, words: np.ndarray) -> np.ndarray:
        """(words, labels): it averages the scores of each label's words."""
        matrix = np.zeros((words.shape[1], self.classes))
        for label, own in enumerate(columns):
            matrix[own, label] = 1 / len(own)
        return matrix
