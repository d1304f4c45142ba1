"""A classification head and no prompt: the baseline, and the student of PET and of `export`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from promptkit import process_group
from promptkit.data.targets import targets
from promptkit.feedback import progress
from promptkit.json_types import JsonObject
from promptkit.models.asking import CHUNK, normalised, warn_shortened
from promptkit.models.options import Model
from promptkit.models.references import save_model, saved_options
from promptkit.models.weights import HeadModel
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.head_start import start_head
from promptkit.training.loop import optimise, seeded
from promptkit.training.losses import distillation_loss, label_loss, multi_label_loss
from promptkit.training.options import Plan, Stop
from promptkit.training.predictor import Saved


@dataclass(frozen=True)
class HeadPredictor:
    task: Task
    model: HeadModel

    @classmethod
    def new(cls, task: Task, options: Model) -> "HeadPredictor":
        model = HeadModel(options)
        model.labels = task.labels
        return cls(task, model)

    @torch.no_grad()
    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        chunks, shortened = [], 0
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            encoded = [self.model.encode(row) for row in rows[start : start + CHUNK]]
            shortened += sum(row.shortened for row in encoded)
            chunks.append(self.model.logits(encoded).cpu().double().numpy())
        warn_shortened(shortened, len(rows), self.model.max_length)
        return normalised(np.concatenate(chunks))

    def fine_tune(self, rows: Sequence[Example], plan: Plan, seed: int, stop: Stop = None) -> None:
        self._train(rows, targets(rows, self.task), label_loss, plan, seed, stop)

    def distil(
        self, rows: Sequence[Example], logits: np.ndarray, temperature: float, plan: Plan, seed: int
    ) -> None:
        """Learn a teacher's logits, under DDP if there are several processes."""
        loss = partial(distillation_loss, temperature=temperature)
        self._train(rows, logits, loss, plan, seed, group=process_group.current())

    def learn_from(
        self, rows: Sequence[Example], probabilities: np.ndarray, plan: Plan, seed: int
    ) -> None:
        """Learn each row's probabilities, with the head fitted before the body is tuned."""
        multi_label = self.task.multi_label
        with seeded(seed):  # The head's first weights are random.
            config = self.model.network.config
        config.problem_type = "multi_label_classification" if multi_label else None
        start_head(self.model, list(map(self.model.encode, rows)), probabilities, multi_label)
        loss = multi_label_loss if multi_label else label_loss
        self._train(rows, probabilities, loss, plan, seed, group=process_group.current())

    def _train(
        self,
        rows: Sequence[Example],
        row_targets: np.ndarray,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        plan: Plan,
        seed: int,
        stop: Stop = None,
        group: process_group.ProcessGroup = process_group.SOLO,
    ) -> None:
        model = self.model
        encoded, target_tensor = list(map(model.encode, rows)), torch.tensor(row_targets)
        warn_shortened(sum(row.shortened for row in encoded), len(rows), model.max_length)
        with seeded(seed):  # The head's first weights are random.
            network = model.network

        def objective(batch: list[int]) -> torch.Tensor:
            return loss(model.logits([encoded[n] for n in batch]), target_tensor[batch])

        optimise(network, objective, len(rows), plan.capped_to(len(rows)), seed, stop, group)

    def save(self, folder: Path) -> JsonObject:
        return {"kind": "head", "model": save_model(self.model, folder, copy=True)}

    @classmethod
    def load(cls, saved: Saved) -> "HeadPredictor":
        return cls.new(saved.task, saved_options(saved.manifest["model"], saved.folder))
