"""Several predictors with their logits averaged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from promptkit.data.targets import NO_ANSWER, answered, unanswered
from promptkit.json_types import JsonObject
from promptkit.models.asking import normalised
from promptkit.models.references import is_tuned
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.predictor import Predictor, Saved, find_saved, write_manifest

_MAX_IN_MEMORY = 3
"""With more tuned members than this, as PET has, only one is in memory at a time."""


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number}"


def save_members(folder: Path, members: Iterable[Predictor]) -> None:
    for number, member in enumerate(members):
        # Written in place, since a member may refer to weights in an earlier one's folder.
        (subfolder := member_folder(folder, number)).mkdir()
        write_manifest(subfolder, member.task, member.save(subfolder))


def ensemble_entries(
    members: int, weights: Sequence[float] | None = None, mean: bool = True
) -> JsonObject:
    return {"kind": "ensemble", "members": members, "weights": weights, "mean": mean}


def combine(log_probs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean of the members' (rows, labels) logits, as log-probabilities.

    A member is left out of a row that it skips or does not answer. Where those that answer all
    have a weight of 0, they count equally.
    """
    scores = np.stack(list(log_probs))
    has_answer = answered(scores)
    votes = np.asarray(weights, dtype=float)[:, None] * has_answer
    votes = np.where(votes.sum(axis=0) > 0, votes, has_answer)
    total = np.where(has_answer.any(axis=0), votes.sum(axis=0), np.nan)
    mean = normalised(np.einsum("mr,mrl->rl", votes / total, np.nan_to_num(scores, neginf=0)))
    mean[np.isnan(total) & unanswered(scores).any(axis=0)] = NO_ANSWER
    return mean


@dataclass(frozen=True)
class Ensemble:
    task: Task
    members: Sequence[Callable[[], Predictor]]
    """Each gives its member when called, from memory or from disk."""
    weights: Sequence[float] | None = None
    mean: bool = True
    """If false, the logits are a weighted sum, so that the weights also set the confidence."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        weights = self.weights or [1.0] * len(self.members)
        mean = combine([member().log_probs(rows) for member in self.members], weights)
        return mean if self.mean else normalised(sum(weights) * mean)

    def save(self, folder: Path) -> JsonObject:
        save_members(folder, (opener() for opener in self.members))
        return ensemble_entries(len(self.members), self.weights, self.mean)

    @classmethod
    def load(cls, saved: Saved, open_member: Callable[[Saved], Predictor]) -> "Ensemble":
        manifest, folder = saved.manifest, saved.folder.resolve()
        members = [
            find_saved(member_folder(folder, n), saved.pvps) for n in range(manifest["members"])
        ]
        openers = [partial(open_member, member) for member in members]
        models = filter(None, (member.manifest.get("model") for member in members))
        if sum(map(is_tuned, models)) <= _MAX_IN_MEMORY:
            openers = [partial(_itself, opener()) for opener in openers]
        return cls(saved.task, openers, manifest["weights"], manifest["mean"])


def _itself(member: Predictor) -> Predictor:
    """Return a member that is in memory. A lambda would not pickle."""
    return member
