"""Tuning a sentence embedder so that rows of one class lie together.

This is SetFit's cosine loss (Tunstall et al., 2022), taken over every pair within a batch, so that
a step encodes each row once however many pairs it is in.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from promptkit.data.targets import targets
from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import LENGTH, Readings
from promptkit.methods.fit.ridge import Ridge, fit_ridge
from promptkit.models import references
from promptkit.models.asking import normalised
from promptkit.models.local.embedder import Embedder
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.loop import optimise
from promptkit.training.predictor import Saved

_BODY, _HEAD = "embedder.safetensors", "ridge.safetensors"


def pair_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Cosines should be 1 within a class and 0 across. The two kinds of pair weigh the same."""
    unit = torch.nn.functional.normalize(embeddings.float(), dim=1)
    same = labels[:, None] == labels
    errors = (unit @ unit.T - same.float()) ** 2
    apart = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return torch.stack([errors[kind].mean() for kind in (same & apart, ~same) if kind.any()]).mean()


@dataclass(frozen=True)
class TunedEmbedder:
    """A predictor: ridge regression on the embeddings of a tuned embedder."""

    task: Task
    embedder: Embedder
    ridge: Ridge

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return normalised(self.ridge.scores(self.embedder.embed([row.text for row in rows])))

    def save(self, folder: Path) -> dict[str, Any]:
        reference = references.save_embedder(self.embedder, folder)
        if reference["name"]:  # A copy already holds the tuned weights.
            self.embedder.save_weights(folder / _BODY)
        safetensors.numpy.save_file(vars(self.ridge), folder / _HEAD)
        return {"kind": "embedder", "embedder": reference}

    @classmethod
    def load(cls, saved: Saved) -> "TunedEmbedder":
        reference = saved.manifest["embedder"]
        embedder = references.open_embedder(reference, saved.folder)
        if reference["name"]:
            embedder.load_weights(saved.folder / _BODY)
        return cls(saved.task, embedder, Ridge(**safetensors.numpy.load_file(saved.folder / _HEAD)))


class EmbedderLearner(Learner):
    name = "tuned embedder"
    loaders = {"embedder": TunedEmbedder.load}

    def train(self, readings: Readings, choice: Choice, among: Sequence[int]) -> TunedEmbedder:
        """Each of a batch's rows brings a partner, so that many classes still give like pairs."""
        rows, labels = [readings.rows[n] for n in among], readings.labels[list(among)]
        texts, generator = [row.text for row in rows], random.Random(readings.seed)
        embedder = Embedder(readings.embedder.name, LENGTH)

        def partner(row: int) -> int:
            kin = [n for n in np.flatnonzero(labels == labels[row]).tolist() if n != row]
            return generator.choice(kin or [row])

        def objective(batch: list[int]) -> Tensor:
            both = [*batch, *map(partner, batch)]
            embeddings = embedder.differentiable([texts[n] for n in both])
            return pair_loss(embeddings, torch.as_tensor(labels[both], device=embeddings.device))

        plan = readings.plan(len(rows), passes=3, learning_rate=1.5e-4)
        optimise(embedder.body, objective, len(rows), plan.on(len(rows)), readings.seed)
        ridge, _ = fit_ridge(embedder.embed(texts), targets(rows, readings.task))
        return TunedEmbedder(readings.task, embedder, ridge)
