"""Several predictors with their logits averaged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data.targets import NO_ANSWER, answered, unanswered
from promptkit.models.asking import normalised
from promptkit.models.references import is_tuned
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.predictor import (
    Loaders,
    Predictor,
    Saved,
    find_saved,
    load_predictor,
    write_manifest,
)

_MOST_HELD = 3
"""With more tuned members than this, as PET has, only one is in memory at a time."""


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number}"


def save_members(folder: Path, members: Iterable[Predictor]) -> None:
    for number, member in enumerate(members):
        # Written in place, since a member may refer to weights in an earlier one's folder.
        (home := member_folder(folder, number)).mkdir()
        write_manifest(home, member.task, member.save(home))


def ensemble_entries(
    members: int, weights: Sequence[float] | None = None, mean: bool = True
) -> dict[str, Any]:
    return {"kind": "ensemble", "members": members, "weights": weights, "mean": mean}


def combine(log_probs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean of the members' (rows, labels) logits, as log-probabilities.

    A member has no say on a row that it skips or does not answer. Where those that answer all
    weigh nothing, they weigh the same.
    """
    scores = np.stack(list(log_probs))
    answers = answered(scores)
    say = np.asarray(weights, dtype=float)[:, None] * answers
    say = np.where(say.sum(axis=0) > 0, say, answers)
    total = np.where(answers.any(axis=0), say.sum(axis=0), np.nan)
    mean = normalised(np.einsum("mr,mrl->rl", say / total, np.nan_to_num(scores, neginf=0)))
    mean[np.isnan(total) & unanswered(scores).any(axis=0)] = NO_ANSWER
    return mean


@dataclass(frozen=True)
class Ensemble:
    task: Task
    members: Sequence[Callable[[], Predictor]]
    """Each gives its member when called, from memory or from disk."""
    weights: Sequence[float] | None = None
    mean: bool = True
    """Off, the logits are a weighted sum, so that the weights also set the confidence."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        weights = self.weights or [1.0] * len(self.members)
        mean = combine([member().log_probs(rows) for member in self.members], weights)
        return mean if self.mean else normalised(sum(weights) * mean)

    def save(self, folder: Path) -> dict[str, Any]:
        save_members(folder, (opener() for opener in self.members))
        return ensemble_entries(len(self.members), self.weights, self.mean)

    @classmethod
    def load(cls, saved: Saved, loaders: Loaders) -> "Ensemble":
        home = saved.folder.resolve()
        folders = (member_folder(home, n) for n in range(saved.manifest["members"]))
        members = [find_saved(folder, saved.pvps) for folder in folders]
        openers: list[Callable[[], Predictor]] = [
            partial(load_predictor, member, loaders) for member in members
        ]
        models = filter(None, (member.manifest.get("model") for member in members))
        if sum(map(is_tuned, models)) <= _MOST_HELD:
            openers = _held([opener() for opener in openers])
        return cls(saved.task, openers, saved.manifest["weights"], saved.manifest["mean"])


def _held(members: Sequence[Predictor]) -> list[Callable[[], Predictor]]:
    return [partial(_itself, member) for member in members]


def _itself(member: Predictor) -> Predictor:
    """Return a member that is in memory. A lambda would not pickle."""
    return member
