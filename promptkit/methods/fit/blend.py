"""The classifier that `fit` builds when it tunes nothing: linear heads on frozen models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from promptkit.feedback import progress
from promptkit.methods.fit.ridge import Ridge
from promptkit.methods.fit.views import Views, cloze_views, text_views
from promptkit.models import references
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.scoring import CHUNK, Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.selection.stacking import blend
from promptkit.training.predictor import Saved

_WEIGHTS = "heads.safetensors"


@dataclass(frozen=True)
class Projection:
    """Label scores that need no fitting: label words at the slot, or names among embeddings."""

    matrix: np.ndarray
    """(features, labels)"""
    means: np.ndarray
    """(labels,): what is favoured whatever the row."""

    @classmethod
    def centred(cls, matrix: np.ndarray, features: np.ndarray) -> "Projection":
        return cls(matrix, features.mean(axis=0) @ matrix)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.matrix - self.means


@dataclass(frozen=True)
class Heads:
    heads: Mapping[str, Ridge | Projection]
    """Each is named for the view that it reads, with anything after a colon to tell it apart."""
    log_shares: np.ndarray
    weights: Mapping[str, float]

    def log_probs(self, views: Views) -> np.ndarray:
        scores = {name: head.scores(views[name.split(":")[0]]) for name, head in self.heads.items()}
        shares = np.tile(self.log_shares, (len(views["words"]), 1))
        return blend({**scores, "shares": shares}, self.weights)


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
        arrays = {"log_shares": heads.log_shares}
        for name, head in heads.heads.items():
            arrays |= {f"{name}.{part}": array for part, array in vars(head).items()}
        whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        safetensors.numpy.save_file(whole, folder / _WEIGHTS)
        return {
            "kind": "blend",
            "model": references.save_model(self.prompted.model, folder),
            "embedder": references.save_embedder(self.embedder, folder),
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
        log_shares = parts.pop("")["log_shares"]
        found = {
            name: (Projection if "matrix" in own else Ridge)(**own) for name, own in parts.items()
        }
        prompted = Prompted(references.open_model(manifest["model"], saved.folder), saved.pvp())
        embedder = references.open_embedder(manifest["embedder"], saved.folder)
        heads = Heads(found, log_shares, manifest["weights"])
        return cls(saved.task, prompted, manifest["tokens"], embedder, heads)
