"""The learner that tunes nothing: linear heads on frozen models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from promptkit.feedback import progress
from promptkit.methods.fit.frozen import Choice, Heads, Projection
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.ridge import Ridge
from promptkit.methods.fit.views import cloze_views, text_views
from promptkit.models import references
from promptkit.models.asking import CHUNK
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.selection.criteria import Block
from promptkit.training.predictor import Saved

_WEIGHTS = "heads.safetensors"


@dataclass(frozen=True)
class FrozenBlend:
    """A predictor: the frozen models read each row, and `heads` blends their views of it."""

    task: Task
    prompted: Prompted
    tokens: Sequence[int]
    """The candidate label words' ids, which are the columns of the `words` view."""
    embedder: Embedder
    heads: Heads

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        found = []
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            chunk = rows[start : start + CHUNK]
            views = cloze_views(self.prompted, chunk, self.tokens)
            found.append(self.heads.log_probs(views | text_views(self.embedder, chunk)))
        return np.concatenate(found)

    def save(self, folder: Path) -> dict[str, Any]:
        arrays = {"log_shares": self.heads.log_shares}
        for name, head in self.heads.heads.items():
            arrays |= {f"{name}.{part}": array for part, array in vars(head).items()}
        whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        safetensors.numpy.save_file(whole, folder / _WEIGHTS)
        return {
            "kind": "blend",
            "model": references.save_model(self.prompted.model, folder),
            "embedder": references.save_embedder(self.embedder, folder),
            "pvp": pvp_to_dict(self.prompted.pvp),
            "tokens": list(self.tokens),
            "weights": dict(self.heads.weights),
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
        prompted = Prompted(references.reopen_model(manifest["model"], saved.folder), saved.pvp())
        embedder = references.open_embedder(manifest["embedder"], saved.folder)
        heads = Heads(found, log_shares, manifest["weights"])
        return cls(saved.task, prompted, manifest["tokens"], embedder, heads)


class FrozenLearner(Learner):
    """Its heads were fitted as part of the choice, so it has nothing left to train."""

    name = "frozen blend"
    loaders = {"blend": FrozenBlend.load}

    def train(self, readings: Readings, choice: Choice, among: Sequence[int]) -> FrozenBlend:
        prompted, tokens = Prompted(readings.model, readings.pvp(choice)), readings.lexicon.tokens
        return FrozenBlend(readings.task, prompted, tokens, readings.embedder, choice.heads)

    def held_out(self, readings: Readings, choice: Choice, block: Block) -> np.ndarray:
        """From the stored features, so that no model runs."""
        return choice.heads.log_probs(readings.tables.of(choice.pattern, block.test))
