"""The model that `fit` saves: its learners' weighted sum, and what it does beyond their classes."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy.special import log_expit, logsumexp

from promptkit import files
from promptkit.feedback import progress
from promptkit.methods.fit.blend import FrozenBlend
from promptkit.methods.fit.heads import Projection
from promptkit.methods.fit.memory import Memory, excerpt, without_text
from promptkit.methods.shared.predictions import answer
from promptkit.models.asking import CHUNK, normalised
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.ensemble import member_folder, save_members
from promptkit.training.labels_used import fingerprint, fingerprints_of
from promptkit.training.loading import open_predictor
from promptkit.training.predictor import Loaders, Predictor, Saved, find_saved

_ARRAYS, _ROWS = "memory.safetensors", "memory.json"


def text_key(row: Example) -> str:
    return hashlib.sha256(row.text.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Fitted:
    task: Task
    frozen: FrozenBlend
    """All the learners that tune nothing. Its task has only the classes that had rows."""
    tuned: Sequence[tuple[Predictor, float]]
    """Each other learner's predictor, with its weight."""
    memory: Memory
    named: Projection | None = None
    """A zero-shot classifier, which answers for the classes that had no rows."""
    held_out: Mapping[str, list[float]] = field(default_factory=dict)
    """For the text of each suspect row, the log-probabilities of a model that had not seen it."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return self.with_evidence(rows)[:, : len(self.task.labels)]

    def with_evidence(self, rows: Sequence[Example]) -> np.ndarray:
        found = []
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            views = self.frozen.views(chunk := rows[start : start + CHUNK])
            logits, evidence = (
                self.frozen.heads.logits(views),
                self.memory.look_up(views["embedding"]),
            )
            logits += sum(weight * member.log_probs(chunk) for member, weight in self.tuned)
            found.append(
                np.hstack([self.finished(logits, views["embedding"], evidence[:, 0]), evidence])
            )
        return np.concatenate(found)

    def finished(
        self, logits: np.ndarray, embeddings: np.ndarray, nearness: np.ndarray
    ) -> np.ndarray:
        """The log-probabilities of the task's labels, from the learners' logits for theirs."""
        fits = self.memory.fits(nearness)[:, None]
        if self.task.multi_label:
            # A stray's labels all fall below the cut, and a row well inside it keeps its own.
            return log_expit(np.minimum(logits, 4 * fits) if self.task.none_label else logits)
        log_probs = normalised(logits)
        if self.named:
            # The names share a row between each class that has no rows and all those that have.
            whole = normalised(self.named.scores(embeddings).astype(float))
            learnt = np.isin(self.task.classes, self.frozen.task.labels)
            whole[:, learnt] = log_probs + logsumexp(whole[:, learnt], axis=1, keepdims=True)
            log_probs = whole
        if not self.task.none_label:
            return log_probs
        # Set against the best class, so that it wins just when the row is beyond the cut.
        return normalised(np.hstack([log_probs, log_probs.max(axis=1, keepdims=True) - fits]))

    def explain(
        self, row: Example, evidence: np.ndarray, excerpts: Mapping[str, str]
    ) -> dict[str, Any]:
        found: dict[str, Any] = {"unlike": bool(self.memory.fits(evidence[0]) < 0)}
        if self.memory.rows:
            first, second = (self.memory.rows[int(number)] for number in evidence[1:])
            same_text = first["fingerprint"] in fingerprints_of(row.text)
            similar = second if same_text and first["id"] == excerpt(row)["id"] else first
            found["similar"] = {"id": similar["id"], "label": similar["label"]}
            if text := excerpts.get(similar["fingerprint"]):
                found["similar"]["text"] = text
        if log_probs := self.held_out.get(text_key(row)):
            found["held_out"] = answer(np.array(log_probs), self.task)
        return found

    def save(self, folder: Path) -> dict[str, Any]:
        save_members(folder, [self.frozen, *(member for member, _ in self.tuned)])
        arrays = {
            "embeddings": self.memory.embeddings,
            **(self.named.arrays() if self.named else {}),
        }
        safetensors.numpy.save_file(arrays, folder / _ARRAYS)
        files.write_json(folder / _ROWS, {"rows": self.memory.rows, "held_out": self.held_out})
        weights = [weight for _, weight in self.tuned]
        return {"kind": "fitted", "weights": weights, "cut": [self.memory.cut, self.memory.slope]}

    @classmethod
    def load(cls, saved: Saved, loaders: Loaders) -> "Fitted":
        home, weights = saved.folder.resolve(), saved.manifest["weights"]
        frozen = FrozenBlend.load(find_saved(member_folder(home, 0)))
        tuned = [
            (open_predictor(find_saved(member_folder(home, number)), loaders), weight)
            for number, weight in enumerate(weights, 1)
        ]
        arrays, kept = safetensors.numpy.load_file(home / _ARRAYS), files.read_json(home / _ROWS)
        rows = [  # Before format 4, each had an excerpt of its text.
            without_text(row) | {"fingerprint": fingerprint(row["text"])} if "text" in row else row
            for row in kept["rows"]
        ]
        memory = Memory(arrays.pop("embeddings"), rows, *saved.manifest["cut"])
        named = Projection(**arrays) if arrays else None
        return cls(saved.task, frozen, tuned, memory, named, kept["held_out"])
