"""What `load` returns for a run of `ccs`."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from promptkit.data.inputs import InputRow
from promptkit.methods.ccs.probe import Probe
from promptkit.training.estimator import TextClassifier


class ProbeClassifier(TextClassifier):
    """A saved probe as a classifier of texts. If it found nothing, it answers only with `force`."""

    predictor_: Probe

    def __init__(self, force: bool = False) -> None:
        self.force = force

    @property
    def found_(self) -> bool | None:
        """Whether it beat chance when it was fitted. None if its folder does not record that."""
        return self.predictor_.found

    @property
    def layer_(self) -> int:
        """The layer that it reads. 0 is the embeddings' output."""
        return self.predictor_.reader.layers[0]

    @property
    def direction_(self) -> np.ndarray | None:
        """The unit vector in that layer's states that points to true. An MLP has none."""
        if (readout := self.predictor_.readout).hidden is not None:
            return None
        direction = self.predictor_.normalisers.grid[0][0].raw_direction(readout.weights[0])
        return direction / np.linalg.norm(direction)

    def decision_function(self, X: Iterable[InputRow]) -> np.ndarray:
        """Give the raw scores, whatever the probe found. A row that gets no label has NaN.

        Returns:
            (rows, classes) logits or, for two classes, the second's minus the first's.
        """
        scores = np.log(copy(self).set_params(force=True)._probabilities(X))
        scores -= scores.mean(axis=1, keepdims=True)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _predictor(self, rows: Sequence[InputRow]) -> Probe:
        # `save` passes no rows, and so keeps the verdict.
        return replace(self.predictor_, found=None) if self.force and rows else self.predictor_
