"""The classifier that `fit` builds when it tunes nothing: linear heads on frozen models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from promptkit.feedback import progress
from promptkit.models import references
from promptkit.models.embedder import Embedder
from promptkit.models.scoring import CHUNK, Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.selection.stacking import blend
from promptkit.training.predictor import Saved
from promptkit.training.ridge import Ridge
from promptkit.training.views import Views, cloze_views, lexical_view

_WEIGHTS = "heads.safetensors"


@dataclass(frozen=True)
class Heads:
    verbalizer: np.ndarray
    """(tokens, labels): each label's score is the mean over its words."""
    word_means: np.ndarray
    """(labels,): what the pattern favours whatever the row."""
    log_shares: np.ndarray
    ridges: Mapping[str, Ridge]
    weights: Mapping[str, float]

    def log_probs(self, views: Views) -> np.ndarray:
        scores = {name: ridge.scores(views[name]) for name, ridge in self.ridges.items()}
        scores["words"] = views["words"] @ self.verbalizer - self.word_means
        scores["shares"] = np.broadcast_to(self.log_shares, scores["words"].shape)
        return blend(scores, self.weights)


def text_views(embedder: Embedder, rows: Sequence[Example]) -> Views:
    return {"embedding": embedder.embed([row.text for row in rows]), "lexical": lexical_view(rows)}


@dataclass(frozen=True)
class FrozenBlend:
    task: Task
    prompted: Prompted
    tokens: Sequence[int]
    embedder: Embedder
    heads: Heads

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        found = []
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            chunk = rows[start : start + CHUNK]
            views = cloze_views(self.prompted, chunk, self.tokens) | text_views(
                self.embedder, chunk
            )
            found.append(self.heads.log_probs(views))
        return np.concatenate(found)

    def save(self, folder: Path) -> dict[str, Any]:
        heads = self.heads
        arrays = {name: getattr(heads, name) for name in ("verbalizer", "word_means", "log_shares")}
        for view, ridge in heads.ridges.items():
            arrays |= {f"{view}.{name}": array for name, array in vars(ridge).items()}
        whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        safetensors.numpy.save_file(whole, folder / _WEIGHTS)
        return {
            "kind": "blend",
            "model": references.save_model(self.prompted.model, folder),
            "embedder": references.save_embedder(self.embedder),
            "pvp": pvp_to_dict(self.prompted.pvp),
            "tokens": list(self.tokens),
            "weights": dict(heads.weights),
        }

    @classmethod
    def load(cls, saved: Saved) -> "FrozenBlend":
        manifest, arrays = saved.manifest, safetensors.numpy.load_file(saved.folder / _WEIGHTS)
        parts: dict[str, dict[str, Any]] = {}
        for key, array in arrays.items():
            view, _, name = key.rpartition(".")
            parts.setdefault(view, {})[name] = array
        own = parts.pop("")
        ridges = {view: Ridge(**fields) for view, fields in parts.items()}
        prompted = Prompted(references.load_model(manifest["model"], saved.folder), saved.pvp())
        embedder = references.load_embedder(manifest["embedder"])
        heads = Heads(**own, ridges=ridges, weights=manifest["weights"])
        return cls(saved.task, prompted, manifest["tokens"], embedder, heads)
