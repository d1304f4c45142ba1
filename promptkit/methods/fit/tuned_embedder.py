"""Tuning a sentence embedder so that the rows of each class lie together.

SetFit (Tunstall et al., 2022) draws pairs of rows together. Here each row is drawn to its class's
centre, so a step encodes no second row, and contrasts a row with every other class at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.functional import normalize

from promptkit.json_types import JsonObject
from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.pool import POOL_WEIGHT, pseudo_labels, standardised
from promptkit.methods.fit.readings import LENGTH, Readings
from promptkit.methods.fit.ridge import Ridge, fit_ridge
from promptkit.models import references
from promptkit.models.asking import normalised
from promptkit.models.weights import Embedder
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.selection.criteria import Block
from promptkit.training.loop import optimise
from promptkit.training.losses import label_loss
from promptkit.training.predictor import Saved

_BODY, _HEAD = "embedder.safetensors", "ridge.safetensors"
_LEARNING_RATE, _SCALE = 1.5e-4, 7.0


@dataclass(frozen=True)
class TunedEmbedder:
    """A predictor: ridge regression on the embeddings of a tuned embedder."""

    task: Task
    embedder: Embedder
    ridge: Ridge

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return normalised(self.ridge.scores(self.embedder.embed([row.text for row in rows])))

    def save(self, folder: Path) -> JsonObject:
        reference = references.save_embedder(self.embedder, folder)
        if reference["name"]:  # A copy already holds the tuned weights.
            self.embedder.save_weights(folder / _BODY)
        safetensors.numpy.save_file(self.ridge.arrays(), folder / _HEAD)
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

    def suits(self, readings: Readings) -> bool:
        return readings.can_validate

    def train(self, readings: Readings, choice: Choice, indices: Sequence[int]) -> TunedEmbedder:
        """The head also learns from the pool, as labelled by this embedder and the frozen blend."""
        embedder = _tune(readings, indices)
        texts, targets = _training_set(readings, indices)
        embeddings = embedder.embed(texts)
        ridge = fit_ridge(embeddings, targets, kernel=True)[0]
        if readings.has_pool:
            pool = embedder.embed([row.text for row in readings.pool])
            tuned, frozen = ridge.scores(pool), choice.heads.logits(readings.pool_views)
            pool_targets = pseudo_labels(2 * standardised(tuned) + standardised(frozen), targets)
            weights = np.append(np.ones(len(targets)), np.full(len(pool), POOL_WEIGHT))
            embeddings, targets = np.vstack([embeddings, pool]), np.vstack([targets, pool_targets])
            ridge = fit_ridge(embeddings, targets, kernel=True, sample_weight=weights)[0]
            ridge = replace(ridge, bias=ridge.bias + targets.mean(axis=0))
        return TunedEmbedder(readings.task, embedder, ridge)

    def held_out(self, readings: Readings, choice: Choice, block: Block) -> np.ndarray:
        """The embedder learns from the fold's training rows, and its head from every other row."""
        texts, targets = _training_set(readings, range(len(readings.rows)))
        embeddings = _tune(readings, block.train).embed(texts)
        return fit_ridge(embeddings, targets, kernel=True)[1][list(block.test)]


def _training_set(readings: Readings, indices: Sequence[int]) -> tuple[list[str], np.ndarray]:
    """The texts and labels of these rows, and then of the labels' meanings."""
    texts, targets = readings.meaning_rows
    row_texts = [readings.rows[n].text for n in indices]
    return row_texts + texts, np.concatenate([readings.targets[list(indices)], targets])


def _tune(readings: Readings, indices: Sequence[int]) -> Embedder:
    texts, targets = _training_set(readings, indices)
    embedder = Embedder(readings.embedder.name, LENGTH)
    meanings = readings.embeddings("meanings")[readings.meaning_indices]
    initial = np.concatenate([readings.embeddings("rows")[list(indices)], meanings])
    # A pair's frozen view is of its two texts apart, and here they are read as one.
    initial = embedder.embed(texts) if len(readings.task.fields) == 2 else initial
    frozen, labels = (torch.as_tensor(a).to(embedder.body.device) for a in (initial, targets))
    mean = frozen.mean(dim=0)
    centres = normalize(labels.T @ (frozen - mean))

    def objective(batch: list[int]) -> Tensor:
        embeddings = normalize(embedder.differentiable([texts[n] for n in batch]).float())
        return label_loss(_SCALE * normalize(embeddings - mean) @ centres.T, labels[batch])

    # Five passes over a few rows, two over hundreds, and one over thousands.
    count, factor = len(texts), readings.effort.embedder_passes
    rows_read = factor * max(min(5 * count, 320), min(2 * count, 2000), count)
    plan = readings.plan(rows_read, _LEARNING_RATE, 8 if count < 160 else 16).capped_to(count)
    optimise(embedder.body, objective, count, replace(plan, upper_half=True), readings.seed)
    return embedder
