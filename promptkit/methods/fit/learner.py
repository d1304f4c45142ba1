"""The interface of `fit`'s learners. A new one is a module and an entry in `recipe.LEARNERS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.readings import Readings
from promptkit.selection.criteria import Block
from promptkit.training.predictor import Loaders, Predictor


class Learner(ABC):
    """One way to turn labelled rows into a classifier."""

    name: str
    """What it is called in `chosen["learners"]` and in its trials' file names."""
    loaders: Loaders = {}
    """What opens its saved predictor, by the manifest's `kind`, if it adds a kind."""
    tunes: bool = True
    """Whether it fine-tunes a model. Such a learner is left out at quick, and has fewer folds."""

    def suits(self, readings: Readings) -> bool:
        """Whether it has anything to learn from these rows."""
        return True

    @abstractmethod
    def train(self, readings: Readings, choice: Choice, indices: Sequence[int]) -> Predictor:
        """Learn from the labelled rows at `indices` alone. `choice` was made from the same rows."""

    def held_out(self, readings: Readings, choice: Choice, block: Block) -> np.ndarray:
        """(rows, labels) scores of a fold's test rows, learnt from its training rows."""
        test_rows = [readings.rows[n] for n in block.test]
        return self.train(readings, choice, block.train).log_probs(test_rows)
