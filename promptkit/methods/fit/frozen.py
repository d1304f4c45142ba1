"""Choosing a pattern, label words and blend weights from tables of frozen features.

No model runs here, so the whole choice is cheap to repeat inside outer folds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from promptkit.data.splits import spread
from promptkit.methods.fit.heads import Heads, Projection
from promptkit.methods.fit.proposals import Columns, Verbalizer
from promptkit.methods.fit.ridge import Ridge, fit_ridge, stacked
from promptkit.methods.fit.views import STATE_VIEWS, Views, pick
from promptkit.selection.criteria import Block, k_fold
from promptkit.selection.stacking import blend, stack, stack_several, temper

FOLDS = 8
NO_WORDS = "not used"
_SET_WEIGHTS = {"embedding:names": 0.6, "embedding:kernel": 10.0}
_TIE = 1e-5
# There are many heads and few rows, so these weights are held closer than the learners' are.
_HEAD_SHRINKAGE = 10.0


def folds(labels: np.ndarray, most: int = FOLDS) -> tuple[Block, ...]:
    """Up to `most` cross-validation folds, with the classes spread over them."""
    if len(labels) < 2:
        return (Block((), (0,)),) * len(labels)
    return k_fold(spread(labels.tolist()), min(most, len(labels)))


def judges(labels: np.ndarray) -> np.ndarray:
    """The rows that can weigh a head or a learner, or none if they would be too few.

    A class's only row cannot, since nothing is left to learn the class from when it is held out.
    """
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
    return rows if len(set(labels[rows])) > 1 else rows[:0]


@dataclass(frozen=True)
class Choice:
    """The pattern, the label words and the frozen heads that some rows led to."""

    pattern: int
    verbalizer: str
    """Where the label words came from: `label names`, `search`, a stock set, or `not used`."""
    columns: Columns
    heads: Heads
    left_out: np.ndarray
    """(rows, labels): each row's logits from heads that were fitted without it."""


@dataclass(frozen=True)
class Tables:
    """The frozen features and the labels of all the rows, to choose from any of them."""

    views: Mapping[int, Views]
    """Every labelled row's views, under each pattern. With no masked model there is one entry."""
    wanted: np.ndarray
    """(rows, labels), with 1 at each row's labels."""
    verbalizers: Mapping[str, Verbalizer]
    meanings: tuple[Views, np.ndarray] | None = None
    """The views and labels of the labels' names and descriptions, which are learnt as rows are."""
    named: Projection | None = None
    """The zero-shot classifier, if every label has a meaning."""
    several: bool = False
    """Whether a row may have any number of labels."""

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's label id. With several a row, the first."""
        return self.wanted.argmax(axis=1)

    @property
    def classes(self) -> int:
        return self.wanted.shape[1]

    def choose(self, rows: Sequence[int], pattern: int | None = None) -> Choice:
        """Everything is learnt from `rows` alone. Every verbalizer has a say in the blend."""
        labels, wanted = self.labels[list(rows)], self.wanted[list(rows)]
        if not (len(rows) > 3 and wanted.std() if self.several else len(judges(labels))):
            return self._unweighed(rows, next(iter(self.views)) if pattern is None else pattern)
        pattern, best = self.best_prompt(rows, pattern) if self.verbalizers else (0, NO_WORDS)
        views = self.of(pattern, rows)
        shares = np.log((wanted.sum(axis=0) + 1) / (len(labels) + self.classes))
        heads: dict[str, Ridge | Projection] = {}
        scores = {"shares": np.broadcast_to(shares, wanted.shape)}
        for name in [*sorted(views.keys() - {"words"}), "embedding:kernel"]:
            heads[name], scores[name] = self.regression(name, views, wanted)
        for name, verbalizer in self.verbalizers.items():
            matrix = self._matrix(verbalizer(words := views["words"], labels), words)
            heads[f"words:{name}"] = Projection.centred(matrix, words)
            scores[f"words:{name}"] = self._out_of_fold(verbalizer, words, labels)
        if self.named:
            heads["embedding:names"] = Projection.centred(self.named.matrix, views["embedding"])
            scores["embedding:names"] = heads["embedding:names"].scores(views["embedding"])
        if self.several:
            weights, cut = stack_several(scores, wanted)
            shares, weights["shares"] = weights["shares"] * shares - cut, 1.0
            scores["shares"] = shares
        else:
            own = judges(labels)
            weights = stack({n: s[own] for n, s in scores.items()}, labels[own], _HEAD_SHRINKAGE)
        columns = self.verbalizers[best](views["words"], labels) if self.verbalizers else []
        return Choice(pattern, best, columns, Heads(heads, shares, weights), blend(scores, weights))

    def regression(
        self, name: str, views: Views, wanted: np.ndarray, worth: np.ndarray | None = None
    ) -> tuple[Ridge, np.ndarray]:
        """The head of this name, fitted on these rows and the meanings, and its left-out scores."""
        view, count = name.split(":")[0], len(wanted)
        features = views[view]
        if self.meanings and view in self.meanings[0]:
            features = stacked(features, self.meanings[0][view])
            wanted = np.concatenate([wanted, self.meanings[1]])
            worth = None if worth is None else np.append(worth, np.ones(len(wanted) - count))
        ridge, left_out = fit_ridge(features, wanted, view in STATE_VIEWS, "kernel" in name, worth)
        return ridge, left_out[:count]

    def _unweighed(self, rows: Sequence[int], pattern: int) -> Choice:
        """Heads with set weights, for rows that are too few to weigh them."""
        wanted, heads = self.wanted[list(rows)], dict[str, Ridge | Projection]()
        views = self.of(pattern, rows)
        if self.named:
            heads["embedding:names"] = self.named
        # A regression would never answer with a class that has only its name.
        if len(rows) and (wanted.any(axis=0).all() or not self.named):
            heads["embedding:kernel"] = self.regression("embedding:kernel", views, wanted)[0]
        weights = {"shares": 1.0, **{name: _SET_WEIGHTS[name] for name in heads}}
        # One label in several is rare, so its logit starts low.
        offsets = np.full(self.classes, -np.log(self.classes) * self.several)
        source, columns = next(iter(self.verbalizers), NO_WORDS), []
        if self.verbalizers:
            columns = self.verbalizers[source](views["words"], self.labels[list(rows)])
        return Choice(
            pattern, source, columns, Heads(heads, offsets, weights), np.zeros_like(wanted)
        )

    def best_prompt(self, rows: Sequence[int], only: int | None = None) -> tuple[int, str]:
        """The pattern and verbalizer with the least CV loss."""
        labels, tried = self.labels[list(rows)], []
        for pattern in self.views if only is None else [only]:
            views = self.of(pattern, rows)
            slot = fit_ridge(views["slot"], self.wanted[list(rows)], standardise=True)[1]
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
        return pick(self.views[pattern], rows)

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
