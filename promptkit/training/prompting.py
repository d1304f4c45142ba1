"""Classifying with a PVP, and prompt fine-tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptkit.data.targets import targets
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.references import load_model, save_model
from promptkit.models.scoring import Prompted, warn_shortened
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.loop import optimise
from promptkit.training.options import Plan
from promptkit.training.predictor import Saved, pvp_entry


@dataclass(frozen=True)
class PromptPredictor:
    task: Task
    prompted: Prompted
    witnesses: Sequence[Example] = ()
    """Rows on which a subclass must agree with the template that it is saved as."""
    copy_weights: bool = False

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return self.prompted.log_probs(rows)

    def fine_tune(
        self,
        rows: Sequence[Example],
        plan: Plan,
        seed: int,
        stop: Callable[[int], bool] | None = None,
    ) -> None:
        prompted, model = self.prompted, self.prompted.model
        asked = [(row, cloze) for row in rows if (cloze := prompted.cloze(row))]
        if not asked:
            raise InputError("The template skips every labelled row, so there is nothing to learn.")
        if len(asked) < len(rows):
            warn(f"The template skips {len(rows) - len(asked)} of {len(rows)} labelled rows.")
        warn_shortened(sum(cloze.shortened for _, cloze in asked), len(asked), model.max_length)
        wanted = torch.tensor(targets([row for row, _ in asked], self.task), dtype=torch.float32)

        def objective(batch: list[int]) -> Tensor:
            return label_loss(prompted.label_scores([asked[n][1] for n in batch]), wanted[batch])

        model.require_head()
        optimise(model.network, objective, len(asked), plan.on(len(asked)), seed, stop)
        model.tuned = True

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "kind": "prompt",
            "model": save_model(self.prompted.model, folder, self.copy_weights),
            "pvp": pvp_entry(self.prompted.pvp, self.witnesses),
        }

    @classmethod
    def load(cls, saved: Saved) -> "PromptPredictor":
        pvp = saved.pvp()
        return cls(saved.task, Prompted(load_model(saved.manifest["model"], saved.folder), pvp))


def label_loss(scores: Tensor, wanted: Tensor) -> Tensor:
    """Cross-entropy to a distribution over labels.

    For regression this is LM-BFF's KL((1 - t, t) || p) plus a constant, whose optimum is p = t.
    """
    return torch.nn.functional.cross_entropy(scores, wanted.to(scores))
