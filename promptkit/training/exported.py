"""An exported folder as a predictor. It imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from promptkit.errors import InputError
from promptkit.models.exported import Graph, Input
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.predictor import Saved


def as_inputs(rows: Sequence[Example], pairs: bool) -> list[Input]:
    """A row's texts are joined, unless the network reads them as a pair."""
    return [(row.text_a, row.text_b or "") if pairs else row.text for row in rows]


@dataclass(frozen=True)
class Exported:
    task: Task
    graph: Graph
    pairs: bool

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        probabilities = self.graph.probabilities(as_inputs(rows, self.pairs))
        return np.log(probabilities.astype(float).clip(1e-30))

    def save(self, folder: Path) -> NoReturn:
        raise InputError("An export already holds all that it needs. Copy its folder instead.")

    @classmethod
    def load(cls, saved: Saved) -> "Exported":
        return cls(saved.task, Graph(saved.folder), saved.manifest["pairs"])
