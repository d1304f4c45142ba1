"""The learners that tune nothing: linear heads on frozen models."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from promptkit.feedback import progress
from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.heads import Heads, Projection
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.ridge import Ridge
from promptkit.methods.fit.views import Views, cloze_views, embedded, text_views
from promptkit.models import references
from promptkit.models.asking import CHUNK, normalised
from promptkit.models.weights import Embedder, Prompted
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
    prompted: Prompted | None
    tokens: Sequence[int]
    """The candidate label words' ids, which are the columns of the `words` view."""
    embedder: Embedder
    heads: Heads

    def views(self, rows: Sequence[Example]) -> Views:
        views = text_views(embedded(self.embedder, rows), [row.text for row in rows])
        return views | (cloze_views(self.prompted, rows, self.tokens) if self.prompted else {})

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        starts = progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows")
        logits = [self.heads.logits(self.views(rows[start : start + CHUNK])) for start in starts]
        return normalised(np.concatenate(logits))

    def save(self, folder: Path) -> dict[str, Any]:
        arrays = {"log_shares": self.heads.log_shares}
        for name, head in self.heads.heads.items():
            arrays |= {f"{name}.{part}": array for part, array in head.arrays().items()}
        safetensors.numpy.save_file(arrays, folder / _WEIGHTS)
        entries = {
            "kind": "blend",
            "tokens": list(self.tokens),
            "weights": dict(self.heads.weights),
        }
        if self.prompted:
            entries["model"] = references.save_model(self.prompted.model, folder)
            entries["pvp"] = pvp_to_dict(self.prompted.pvp)
        return {**entries, "embedder": references.save_embedder(self.embedder, folder)}

    @classmethod
    def load(cls, saved: Saved) -> "FrozenBlend":
        manifest, arrays = saved.manifest, safetensors.numpy.load_file(saved.folder / _WEIGHTS)
        parts: dict[str, dict[str, Any]] = {}
        for key, array in sorted(arrays.items()):
            view, _, name = key.rpartition(".")
            parts.setdefault(view, {})[name] = array
        log_shares, prompted = parts.pop("")["log_shares"], None
        found = {
            name: (Projection if "matrix" in own else Ridge)(**own) for name, own in parts.items()
        }
        if "model" in manifest:
            model = references.reopen_model(manifest["model"], saved.folder)
            prompted = Prompted(model, saved.pvp())
        embedder = references.open_embedder(manifest["embedder"], saved.folder)
        heads = Heads(found, log_shares, manifest["weights"])
        return cls(saved.task, prompted, manifest["tokens"], embedder, heads)


class HeadsLearner(Learner):
    """A learner of heads on the frozen views. All such share one reading of each new row."""

    tunes = False
    loaders = {"blend": FrozenBlend.load}

    @abstractmethod
    def heads(self, readings: Readings, among: Sequence[int]) -> tuple[Heads, int]:
        """The heads that the rows numbered `among` lead to, and the pattern that they read."""

    def train(self, readings: Readings, choice: Choice, among: Sequence[int]) -> FrozenBlend:
        prompted, tokens = None, list[int]()
        if readings.model:
            prompted = Prompted(readings.model, readings.pvp(choice))
            tokens = list(readings.lexicon.tokens)
        heads = self.heads(readings, among)[0]
        return FrozenBlend(readings.task, prompted, tokens, readings.embedder, heads)

    def held_out(self, readings: Readings, choice: Choice, block: Block) -> np.ndarray:
        """From the stored features, so that no model runs."""
        heads, pattern = self.heads(readings, block.train)
        return heads.logits(readings.tables.of(pattern, block.test))


class FrozenLearner(HeadsLearner):
    """Its heads were fitted as part of the choice, so it has nothing left to train."""

    name = "frozen blend"

    def heads(self, readings: Readings, among: Sequence[int]) -> tuple[Heads, int]:
        choice = readings.choose(among)
        return choice.heads, choice.pattern
