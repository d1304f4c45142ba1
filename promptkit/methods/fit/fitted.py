"""The model that `fit` saves: its learners' weighted sum, and the labels that had no learner."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
from scipy.special import log_expit, logsumexp

from promptkit import files
from promptkit.feedback import progress
from promptkit.json_types import JsonObject
from promptkit.methods.fit.blend import FrozenBlend
from promptkit.methods.fit.heads import Projection
from promptkit.methods.fit.memory import Memory
from promptkit.methods.shared.predictions import answer
from promptkit.methods.shared.row_results import row_id
from promptkit.models.asking import CHUNK, normalised
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.runs import migrations
from promptkit.training.ensemble import member_folder, save_members
from promptkit.training.labels_used import fingerprint, fingerprints_of
from promptkit.training.loading import open_predictor
from promptkit.training.predictor import Loaders, Predictor, Saved, find_saved

_ARRAYS, _ROWS = "memory.safetensors", "memory.json"


def text_digest(row: Example) -> str:
    return hashlib.sha256(row.text.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Fitted:
    task: Task
    frozen: FrozenBlend
    """All the learners that tune nothing. Its task has only the classes that had rows."""
    tuned: Sequence[tuple[Predictor, float]]
    """Each other learner's predictor, with its weight."""
    memory: Memory
    zero_shot: Projection | None = None
    """A zero-shot classifier, which answers for the classes that had no rows."""
    held_out: Mapping[str, list[float]] = field(default_factory=dict)
    """For the text of each suspect row, the log-probabilities of a model that had not seen it."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return self.with_evidence(rows)[:, : len(self.task.labels)]

    def with_evidence(self, rows: Sequence[Example]) -> np.ndarray:
        """`log_probs`, followed by the three columns of `Memory.look_up`."""
        blocks = []
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            views = self.frozen.views(chunk := rows[start : start + CHUNK])
            logits = self.frozen.heads.logits(views)
            logits += sum(weight * member.log_probs(chunk) for member, weight in self.tuned)
            evidence = self.memory.look_up(views["embedding"])
            log_probs = self.from_logits(logits, views["embedding"], evidence[:, 0])
            blocks.append(np.hstack([log_probs, evidence]))
        return np.concatenate(blocks)

    def from_logits(
        self, logits: np.ndarray, embeddings: np.ndarray, similarity: np.ndarray
    ) -> np.ndarray:
        """Log-probabilities of all the task's labels, from logits of the classes that had rows."""
        inlier = self.memory.inlier_logit(similarity)[:, None]
        if self.task.multi_label:
            # Capping the logits gives an outlier no label, and leaves a clear inlier as it is.
            return log_expit(np.minimum(logits, 4 * inlier) if self.task.none_label else logits)
        log_probs = normalised(logits)
        if self.zero_shot:
            # Zero-shot sets the learnt classes' total probability, and the learners divide it.
            all_scores = normalised(self.zero_shot.scores(embeddings).astype(float))
            is_learnt = np.isin(self.task.classes, self.frozen.task.labels)
            learnt_total = logsumexp(all_scores[:, is_learnt], axis=1, keepdims=True)
            all_scores[:, is_learnt] = log_probs + learnt_total
            log_probs = all_scores
        if not self.task.none_label:
            return log_probs
        # The none label's score is relative to the best class's, so it wins for outliers alone.
        return normalised(np.hstack([log_probs, log_probs.max(axis=1, keepdims=True) - inlier]))

    def explain(
        self, row: Example, evidence: np.ndarray, excerpts: Mapping[str, str]
    ) -> JsonObject:
        entries: JsonObject = {"unlike": bool(self.memory.inlier_logit(evidence[0]) < 0)}
        if self.memory.rows:
            first, second = (self.memory.rows[int(number)] for number in evidence[1:])
            same_text = first["fingerprint"] in fingerprints_of(row.text)
            similar = second if same_text and first["id"] == row_id(row) else first
            entries["similar"] = {"id": similar["id"], "label": similar["label"]}
            if text := excerpts.get(similar["fingerprint"]):
                entries["similar"]["text"] = text
        if log_probs := self.held_out.get(text_digest(row)):
            entries["held_out"] = answer(np.array(log_probs), self.task)
        return entries

    def save(self, folder: Path) -> JsonObject:
        save_members(folder, [self.frozen, *(member for member, _ in self.tuned)])
        arrays = self.zero_shot.arrays() if self.zero_shot else {}
        arrays["embeddings"] = self.memory.embeddings
        safetensors.numpy.save_file(arrays, folder / _ARRAYS)
        files.write_json(folder / _ROWS, {"rows": self.memory.rows, "held_out": self.held_out})
        weights = [weight for _, weight in self.tuned]
        return {"kind": "fitted", "weights": weights, "cut": [self.memory.cut, self.memory.slope]}

    @classmethod
    def load(cls, saved: Saved, loaders: Loaders) -> "Fitted":
        folder, weights = saved.folder.resolve(), saved.manifest["weights"]
        frozen = FrozenBlend.load(find_saved(member_folder(folder, 0)))
        tuned = [
            (open_predictor(find_saved(member_folder(folder, number)), lambda: loaders), weight)
            for number, weight in enumerate(weights, 1)
        ]
        arrays = safetensors.numpy.load_file(folder / _ARRAYS)
        stored = migrations.upgraded_memory(folder, fingerprint)
        memory = Memory(arrays.pop("embeddings"), stored["rows"], *saved.manifest["cut"])
        zero_shot = Projection(**arrays) if arrays else None
        return cls(saved.task, frozen, tuned, memory, zero_shot, stored["held_out"])
