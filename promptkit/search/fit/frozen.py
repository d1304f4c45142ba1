"""Choosing a pattern, label words and blend weights from tables of frozen features.

No model runs here, so the whole choice is cheap to repeat inside outer folds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.data.splits import spread
from promptkit.search.fit.proposals import Columns, Verbalizer
from promptkit.selection.criteria import Block, k_fold
from promptkit.selection.stacking import stack, temper
from promptkit.training.blend import Heads
from promptkit.training.ridge import fit_ridge
from promptkit.training.views import STATE_VIEWS, Views

FOLDS = 8


def folds(labels: np.ndarray, most: int = FOLDS) -> tuple[Block, ...]:
    return k_fold(spread(labels.tolist()), min(most, len(labels)))


@dataclass(frozen=True)
class Choice:
    pattern: int
    verbalizer: str
    columns: Columns
    heads: Heads


@dataclass(frozen=True)
class Tables:
    views: Mapping[int, Views]
    """Every labelled row's views, under each pattern."""
    labels: np.ndarray
    classes: int
    verbalizers: Mapping[str, Verbalizer]

    def choose(self, rows: Sequence[int]) -> Choice:
        """Everything is learnt from `rows` alone."""
        pattern, name, word_scores = self.best_prompt(rows)
        views, labels = self.of(pattern, rows), self.labels[list(rows)]
        wanted = np.eye(self.classes)[labels]
        fits = {
            view: fit_ridge(features, wanted, standardise=view in STATE_VIEWS)
            for view, features in views.items()
            if view != "words"
        }
        shares = np.log((wanted.sum(axis=0) + 1) / (len(labels) + self.classes))
        scores = {view: left_out for view, (_, left_out) in fits.items()}
        scores |= {"words": word_scores, "shares": np.broadcast_to(shares, wanted.shape)}
        columns = self.verbalizers[name](views["words"], labels)
        matrix = self._matrix(columns, views["words"])
        ridges = {view: ridge for view, (ridge, _) in fits.items()}
        means = views["words"].mean(axis=0) @ matrix
        return Choice(
            pattern, name, columns, Heads(matrix, means, shares, ridges, stack(scores, labels))
        )

    def best_prompt(self, rows: Sequence[int]) -> tuple[int, str, np.ndarray]:
        """The pattern and verbalizer with the least CV loss, and their out-of-fold scores."""
        labels, tried = self.labels[list(rows)], []
        for pattern in self.views:
            views = self.of(pattern, rows)
            slot = fit_ridge(views["slot"], np.eye(self.classes)[labels], standardise=True)[1]
            slot = temper(slot, labels)[0] * slot
            for name, verbalizer in self.verbalizers.items():
                words = self._out_of_fold(verbalizer, views["words"], labels)
                loss = temper(temper(words, labels)[0] * words + slot, labels)[1]
                tried.append((loss, (pattern, name, words)))
        return min(tried, key=lambda entry: entry[0])[1]

    def held_out(self, choice: Choice, rows: Sequence[int]) -> np.ndarray:
        return choice.heads.log_probs(self.of(choice.pattern, rows))

    def of(self, pattern: int, rows: Sequence[int]) -> Views:
        return {name: view[list(rows)] for name, view in self.views[pattern].items()}

    def _out_of_fold(
        self, verbalizer: Verbalizer, words: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        scores, centred = np.zeros((len(labels), self.classes)), words - words.mean(axis=0)
        for block in folds(labels):
            train, test = list(block.train), list(block.test)
            scores[test] = centred[test] @ self._matrix(
                verbalizer(words[train], labels[train]), words
            )
        return scores

    def _matrix(self, columns: Columns, words: np.ndarray) -> np.ndarray:
        matrix = np.zeros((words.shape[1], self.classes))
        for label, own in enumerate(columns):
            matrix[own, label] = 1 / len(own)
        return matrix
