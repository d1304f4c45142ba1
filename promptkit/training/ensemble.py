"""Several predictors with their logits averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.models.scoring import normalised
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.predictor import (
    Loaders,
    Predictor,
    Saved,
    find_saved,
    load_predictor,
    save_predictor,
)


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number}"


def ensemble_entries(members: int, weights: Sequence[float] | None = None) -> dict[str, Any]:
    return {"kind": "ensemble", "members": members, "weights": weights}


@dataclass(frozen=True)
class Ensemble:
    task: Task
    members: Sequence[Callable[[], Predictor]]
    """Each is made when it is needed, so that one is in memory at a time."""
    weights: Sequence[float] | None = None
    """Factors for a weighted sum, in place of the mean."""

    @classmethod
    def of(cls, task: Task, members: Sequence[Predictor], weights: Sequence[float]) -> "Ensemble":
        return cls(task, [partial(members.__getitem__, n) for n in range(len(members))], weights)

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        total, votes = np.zeros((len(rows), len(self.task.labels))), np.zeros((len(rows), 1))
        for member, weight in zip(self.members, self.weights or repeat(1.0), strict=False):
            log_probs = member().log_probs(rows)
            total += weight * np.nan_to_num(log_probs)
            votes += ~np.isnan(log_probs[:, :1])
        return normalised(total / np.where(votes > 0, 1 if self.weights else votes, np.nan))

    def save(self, folder: Path) -> dict[str, Any]:
        for number, member in enumerate(self.members):
            save_predictor(member(), member_folder(folder, number))
        return ensemble_entries(len(self.members), self.weights)

    @classmethod
    def load(cls, saved: Saved, loaders: Loaders) -> "Ensemble":
        folders = (member_folder(saved.folder, n) for n in range(saved.manifest["members"]))
        members = [find_saved(folder, saved.pvps) for folder in folders]
        openers = [partial(load_predictor, member, loaders) for member in members]
        return cls(saved.task, openers, saved.manifest["weights"])
