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
from promptkit.methods.fit.views import STATE_VIEWS, Views, take_rows
from promptkit.selection.criteria import Block, k_fold
from promptkit.selection.stacking import blend, stack, stack_several, temper

FOLDS = 8
NO_WORDS = "not used"
_DEFAULT_WEIGHTS = {"embedding:names": 0.6, "embedding:kernel": 10.0}
_TIE = 1e-5
# There are many heads and few rows, so their weights are shrunk more than the learners' are.
_HEAD_SHRINKAGE = 10.0


def folds(labels: np.ndarray, most: int = FOLDS) -> tuple[Block, ...]:
    """Up to `most` cross-validation folds, with the classes spread over them."""
    if len(labels) < 2:
        return (Block((), (0,)),) * len(labels)
    return k_fold(spread(labels.tolist()), min(most, len(labels)))


def validation_rows(labels: np.ndarray) -> np.ndarray:
    """The indices of the rows that can validate a head or a learner, or none if too few can.

    A class's only row cannot, since nothing is left to learn the class from when it is held out.
    """
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
    return rows if len(set(labels[rows])) > 1 else rows[:0]


@dataclass(frozen=True)
class Choice:
    """The pattern, the label words and the frozen heads that were chosen from some rows."""

    pattern: int
    verbalizer: str
    """Where the label words came from: `label names`, `search`, a stock set, or `not used`."""
    columns: Columns
    heads: Heads
    left_out: np.ndarray
    """(rows, labels): each row's logits from heads that were fitted without it."""


@dataclass(frozen=True)
class Tables:
    """All labelled rows' frozen features and labels. `choose` can learn from any subset."""

    views: Mapping[int, Views]
    """Every labelled row's views, under each pattern. With no masked model there is one entry."""
    targets: np.ndarray
    """(rows, labels), with 1 at each row's labels."""
    verbalizers: Mapping[str, Verbalizer]
    meanings: tuple[Views, np.ndarray] | None = None
    """The views and labels of the labels' names and descriptions, which are learnt as rows are."""
    zero_shot: Projection | None = None
    """The zero-shot classifier, if every label has a meaning."""
    multi_label: bool = False
    """Whether a row may have any number of labels."""

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's label id. If a row has several labels, its first."""
        return self.targets.argmax(axis=1)

    @property
    def class_count(self) -> int:
        return self.targets.shape[1]

    def choose(self, rows: Sequence[int], pattern: int | None = None) -> Choice:
        """Everything is learnt from `rows` alone. Every verbalizer becomes a head."""
        labels, targets = self.labels[list(rows)], self.targets[list(rows)]
        validation = validation_rows(labels)
        if not (len(rows) > 3 and targets.std() if self.multi_label else len(validation)):
            return self._default_choice(rows, min(self.views) if pattern is None else pattern)
        pattern, best = self.best_prompt(rows, pattern) if self.verbalizers else (0, NO_WORDS)
        views = self.row_views(pattern, rows)
        log_shares = np.log((targets.sum(axis=0) + 1) / (len(labels) + self.class_count))
        heads: dict[str, Ridge | Projection] = {}
        scores = {"shares": np.broadcast_to(log_shares, targets.shape)}
        for name in [*sorted(views.keys() - {"words"}), "embedding:kernel"]:
            heads[name], scores[name] = self.regression(name, views, targets)
        for name, verbalizer in self.verbalizers.items():
            matrix = self._word_matrix(verbalizer(words := views["words"], labels), words)
            heads[f"words:{name}"] = Projection.centred(matrix, words)
            scores[f"words:{name}"] = self._out_of_fold(verbalizer, words, labels)
        if self.zero_shot:
            heads["embedding:names"] = Projection.centred(self.zero_shot.matrix, views["embedding"])
            scores["embedding:names"] = heads["embedding:names"].scores(views["embedding"])
        if self.multi_label:
            weights, cut = stack_several(scores, targets)
            log_shares, weights["shares"] = weights["shares"] * log_shares - cut, 1.0
            scores["shares"] = log_shares
        else:
            validation_scores = {name: scores[name][validation] for name in scores}
            weights = stack(validation_scores, labels[validation], _HEAD_SHRINKAGE)
        columns = self.verbalizers[best](views["words"], labels) if self.verbalizers else []
        left_out = blend(scores, weights)
        return Choice(pattern, best, columns, Heads(heads, log_shares, weights), left_out)

    def regression(
        self, name: str, views: Views, targets: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[Ridge, np.ndarray]:
        """The head `name`, fitted on these rows and the meanings, and its leave-one-out scores."""
        view, count = name.split(":")[0], len(targets)
        features = views[view]
        if self.meanings and view in self.meanings[0]:
            features = stacked(features, self.meanings[0][view])
            targets = np.concatenate([targets, self.meanings[1]])
            weights = None if weights is None else np.append(weights, np.ones(len(targets) - count))
        standardise, kernel = view in STATE_VIEWS, "kernel" in name
        ridge, left_out = fit_ridge(features, targets, standardise, kernel, weights)
        return ridge, left_out[:count]

    def _default_choice(self, rows: Sequence[int], pattern: int) -> Choice:
        """Heads with default weights, for when there are too few rows to learn weights from."""
        targets, heads = self.targets[list(rows)], dict[str, Ridge | Projection]()
        views = self.row_views(pattern, rows)
        if self.zero_shot:
            heads["embedding:names"] = self.zero_shot
        # A regression would never answer with a class that has only its name.
        if len(rows) and (targets.any(axis=0).all() or not self.zero_shot):
            heads["embedding:kernel"] = self.regression("embedding:kernel", views, targets)[0]
        weights = {"shares": 1.0, **{name: _DEFAULT_WEIGHTS[name] for name in heads}}
        # With several labels a row, most labels are absent from a row, so their logits start low.
        offsets = np.full(self.class_count, -np.log(self.class_count) * self.multi_label)
        source, columns = next(iter(self.verbalizers), NO_WORDS), []
        if self.verbalizers:
            columns = self.verbalizers[source](views["words"], self.labels[list(rows)])
        left_out = np.zeros_like(targets)
        return Choice(pattern, source, columns, Heads(heads, offsets, weights), left_out)

    def best_prompt(self, rows: Sequence[int], only: int | None = None) -> tuple[int, str]:
        """The pattern and verbalizer with the least CV loss. `only` fixes the pattern."""
        labels, losses = self.labels[list(rows)], []
        for pattern in self.views if only is None else [only]:
            views = self.row_views(pattern, rows)
            slot = fit_ridge(views["slot"], self.targets[list(rows)], standardise=True)[1]
            slot = temper(slot, labels)[0] * slot
            for name, verbalizer in self.verbalizers.items():
                words = self._out_of_fold(verbalizer, views["words"], labels)
                loss = temper(temper(words, labels)[0] * words + slot, labels)[1]
                losses.append((loss, (pattern, name)))
        # A few rows give ties, which go to the earlier proposal on every machine.
        least = min(loss for loss, _ in losses)
        return next(prompt for loss, prompt in losses if loss <= least + _TIE)

    def row_views(self, pattern: int, rows: Sequence[int]) -> Views:
        return take_rows(self.views[pattern], rows)

    def _out_of_fold(
        self, verbalizer: Verbalizer, words: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        scores, centred = np.zeros((len(labels), self.class_count)), words - words.mean(axis=0)
        for block in folds(labels):
            train, test = list(block.train), list(block.test)
            columns = verbalizer(words[train], labels[train])
            scores[test] = centred[test] @ self._word_matrix(columns, words)
        return scores

    def _word_matrix(self, columns: Columns, words: np.ndarray) -> np.ndarray:
        """(words, labels): it averages the scores of each label's words."""
        matrix = np.zeros((words.shape[1], self.class_count))
        for label, word_columns in enumerate(columns):
            matrix[word_columns, label] = 1 / len(word_columns)
        return matrix
