"""The learners that tune nothing: linear heads on frozen models."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from promptkit.feedback import progress
from promptkit.json_types import JsonObject
from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.heads import Heads, Projection
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.ridge import Ridge
from promptkit.methods.fit.views import Views, cloze_views, embed_rows, text_views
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
    token_ids: Sequence[int]
    """The candidate label words' ids, which are the columns of the `words` view."""
    embedder: Embedder
    heads: Heads

    def views(self, rows: Sequence[Example]) -> Views:
        views = text_views(embed_rows(self.embedder, rows), [row.text for row in rows])
        return views | (cloze_views(self.prompted, rows, self.token_ids) if self.prompted else {})

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        starts = progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows")
        logits = [self.heads.logits(self.views(rows[start : start + CHUNK])) for start in starts]
        return normalised(np.concatenate(logits))

    def save(self, folder: Path) -> JsonObject:
        arrays = {"log_shares": self.heads.log_shares}
        for name, head in self.heads.heads.items():
            arrays |= {f"{name}.{part}": array for part, array in head.arrays().items()}
        safetensors.numpy.save_file(arrays, folder / _WEIGHTS)
        weights = dict(self.heads.weights)
        entries = {"kind": "blend", "tokens": list(self.token_ids), "weights": weights}
        if self.prompted:
            entries["model"] = references.save_model(self.prompted.model, folder)
            entries["pvp"] = pvp_to_dict(self.prompted.pvp)
        return {**entries, "embedder": references.save_embedder(self.embedder, folder)}

    @classmethod
    def load(cls, saved: Saved) -> "FrozenBlend":
        manifest, arrays = saved.manifest, safetensors.numpy.load_file(saved.folder / _WEIGHTS)
        log_shares, prompted = arrays.pop("log_shares"), None
        arrays_by_head: dict[str, dict[str, np.ndarray]] = {}
        for key, array in sorted(arrays.items()):
            name, _, part = key.rpartition(".")
            arrays_by_head.setdefault(name, {})[part] = array
        by_name = {
            name: (Projection if "matrix" in parts else Ridge)(**parts)
            for name, parts in arrays_by_head.items()
        }
        if "model" in manifest:
            model = references.reopen_model(manifest["model"], saved.folder)
            prompted = Prompted(model, saved.pvp())
        embedder = references.open_embedder(manifest["embedder"], saved.folder)
        heads = Heads(by_name, log_shares, manifest["weights"])
        return cls(saved.task, prompted, manifest["tokens"], embedder, heads)


class HeadsLearner(Learner):
    """A learner of heads on the frozen views. All such learners share one `FrozenBlend`."""

    tunes = False
    loaders = {"blend": FrozenBlend.load}

    @abstractmethod
    def heads(self, readings: Readings, indices: Sequence[int]) -> tuple[Heads, int]:
        """Heads fitted on the labelled rows at `indices`, and the pattern whose views they read."""

    def train(self, readings: Readings, choice: Choice, indices: Sequence[int]) -> FrozenBlend:
        prompted, token_ids = None, list[int]()
        if readings.model:
            prompted = Prompted(readings.model, readings.pvp(choice))
            token_ids = list(readings.lexicon.token_ids)
        heads = self.heads(readings, indices)[0]
        return FrozenBlend(readings.task, prompted, token_ids, readings.embedder, heads)

    def held_out(self, readings: Readings, choice: Choice, block: Block) -> np.ndarray:
        """Score the fold from the stored features, so that no model runs."""
        heads, pattern = self.heads(readings, block.train)
        return heads.logits(readings.tables.row_views(pattern, block.test))


class FrozenLearner(HeadsLearner):
    """Its heads were fitted as part of the choice, so it has nothing left to train."""

    name = "frozen blend"

    def heads(self, readings: Readings, indices: Sequence[int]) -> tuple[Heads, int]:
        choice = readings.choose(indices)
        return choice.heads, choice.pattern
