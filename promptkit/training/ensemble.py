"""Several predictors with their logits averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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


def ensemble_entries(
    members: int, weights: Sequence[float] | None = None, mean: bool = True
) -> dict[str, Any]:
    return {"kind": "ensemble", "members": members, "weights": weights, "mean": mean}


def combine(log_probs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean of the members' (rows, labels) logits, as log-probabilities.

    A member has no say on a row that it skips. Where those that answer all weigh nothing, they
    weigh the same.
    """
    scores = np.stack(list(log_probs))
    answers = ~np.isnan(scores).any(axis=2)
    say = np.asarray(weights, dtype=float)[:, None] * answers
    say = np.where(say.sum(axis=0) > 0, say, answers)
    total = np.where(answers.any(axis=0), say.sum(axis=0), np.nan)
    return normalised(np.einsum("mr,mrl->rl", say / total, np.nan_to_num(scores)))


@dataclass(frozen=True)
class Ensemble:
    task: Task
    members: Sequence[Callable[[], Predictor]]
    """Each is made when it is needed, so that one is in memory at a time."""
    weights: Sequence[float] | None = None
    mean: bool = True
    """Off, the logits are a weighted sum, so that the weights also set the confidence."""

    @classmethod
    def of(cls, task: Task, members: Sequence[Predictor], weights: Sequence[float]) -> "Ensemble":
        """The weighted sum of members that are in memory."""
        openers = [partial(members.__getitem__, n) for n in range(len(members))]
        return cls(task, openers, weights, mean=False)

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        weights = self.weights or [1.0] * len(self.members)
        mean = combine([member().log_probs(rows) for member in self.members], weights)
        return mean if self.mean else normalised(sum(weights) * mean)

    def save(self, folder: Path) -> dict[str, Any]:
        for number, member in enumerate(self.members):
            save_predictor(member(), member_folder(folder, number))
        return ensemble_entries(len(self.members), self.weights, self.mean)

    @classmethod
    def load(cls, saved: Saved, loaders: Loaders) -> "Ensemble":
        folders = (member_folder(saved.folder, n) for n in range(saved.manifest["members"]))
        members = [find_saved(folder, saved.pvps) for folder in folders]
        openers = [partial(load_predictor, member, loaders) for member in members]
        return cls(saved.task, openers, saved.manifest["weights"], saved.manifest["mean"])
