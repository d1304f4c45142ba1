"""Solved examples written beside the row that is being asked."""

import random
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
import safetensors.numpy

from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.models import references
from promptkit.models.asking import Asking, Context
from promptkit.prompts.example import Example
from promptkit.prompts.parts import BREAK, Part, Text
from promptkit.prompts.pvp import PVP
from promptkit.runs import migrations
from promptkit.training.labels_used import exact_fingerprint

if TYPE_CHECKING:
    from promptkit.models.weights import Embedder

_NEAREST_SHARE = 0.5
_EMBEDDINGS = "demonstrations.safetensors"


class RowEntry(TypedDict):
    meta: JsonObject
    label: str | None
    fingerprint: str


class DemonstrationsEntry(TypedDict):
    pool: list[RowEntry]
    embedder: references.EmbedderReference | None
    draws: int
    seed: int


def with_demonstrations(
    prompted: Asking, examples: Sequence[Example], cloze: list[Part], *, cloze_first: bool = False
) -> list[Part]:
    """A row's `cloze`, with each of the labelled `examples` written out beside it."""
    masked = prompted.model.kind == "masked"
    gap: Part = BREAK if masked else Text("\n\n")
    solved = list(filter(None, (prompted.pvp.state(row, row.label or "") for row in examples)))
    # A model that reads left to right learns nothing from what follows the slot.
    blocks = [cloze, *solved] if cloze_first and masked else [*solved, cloze]
    return [part for block in blocks for part in (gap, *block)][1:]


@dataclass(frozen=True)
class Demonstrations:
    """With an embedder, shows one similar row of each class, as LM-BFF does. Else, every row."""

    pool: Sequence[Example]
    embedder: "Embedder | None" = None
    draws: int = 1
    seed: int = 0
    pvp: PVP | None = None
    """The PVP that shows them. `save` leaves out the rows and columns that it does not show."""
    saved_fingerprints: Sequence[str] = ()
    saved_embeddings: np.ndarray | None = None
    """These two are read from a saved model, whose pool may hold only part of each row's text."""

    def sampler(self, prompted: Asking, rows: Sequence[Example]) -> "Sampler":
        candidates = {}
        if self.embedder is not None:
            similarities = self.embedder.embed([row.text for row in rows]) @ self._embeddings.T
            usable = [n for n, row in enumerate(self.pool) if prompted.pvp.ask(row) is not None]
            for row, similarity in zip(rows, similarities, strict=True):
                candidates[row.text] = self._nearest(row, similarity, usable, prompted.pvp.labels)
        return Sampler(self, prompted, candidates)

    @cached_property
    def _embeddings(self) -> np.ndarray:
        if self.saved_embeddings is not None:
            return self.saved_embeddings
        assert self.embedder is not None
        return self.embedder.embed([row.text for row in self.pool])

    @cached_property
    def _fingerprints(self) -> Sequence[str]:
        return self.saved_fingerprints or [exact_fingerprint(row.text) for row in self.pool]

    def others(self, row: Example, indices: Iterable[int]) -> list[Example]:
        """The pool's rows at these indices, less any with the text of `row`."""
        fingerprint = exact_fingerprint(row.text)
        return [self.pool[n] for n in indices if self._fingerprints[n] != fingerprint]

    def _nearest(
        self, row: Example, similarity: np.ndarray, usable: list[int], labels: Sequence[str]
    ) -> list[list[Example]]:
        """For each label, the half of its rows that are most similar to `row`."""
        others = self.others(row, sorted(usable, key=lambda n: -similarity[n]))
        keep = max(1, int(len(others) // len(labels) * _NEAREST_SHARE))
        return [[other for other in others if other.label == label][:keep] for label in labels]

    def save(self, folder: Path) -> DemonstrationsEntry:
        pvp = self.pvp
        indices = [n for n, row in enumerate(self.pool) if not pvp or pvp.ask(row) is not None]
        pool: list[RowEntry] = [
            {
                "meta": _shown_cells(pvp, self.pool[n]) if pvp else dict(self.pool[n].meta),
                "label": self.pool[n].label,
                "fingerprint": self._fingerprints[n],
            }
            for n in indices
        ]
        if self.embedder:
            safetensors.numpy.save_file({"pool": self._embeddings[indices]}, folder / _EMBEDDINGS)
        warn(
            f"The saved model holds the text of {len(pool)} labelled rows, which its prompt shows "
            "as demonstrations. Whoever gets the model can read them."
        )
        return {
            "pool": pool,
            "embedder": references.save_embedder(self.embedder, folder) if self.embedder else None,
            "draws": self.draws,
            "seed": self.seed,
        }

    @classmethod
    def load(
        cls, entry: DemonstrationsEntry, fields: tuple[str, ...], folder: Path
    ) -> "Demonstrations":
        pool = [Example(row["meta"], fields, row["label"]) for row in entry["pool"]]
        reference = entry["embedder"]
        embedder = references.open_embedder(reference, folder) if reference else None
        fingerprints = migrations.demonstration_fingerprints({**entry})
        embeddings = None
        if embedder and fingerprints:
            embeddings = safetensors.numpy.load_file(folder / _EMBEDDINGS)["pool"]
        return cls(pool, embedder, entry["draws"], entry["seed"], None, fingerprints, embeddings)


def _shown_cells(pvp: PVP, row: Example) -> JsonObject:
    """The cells that the row's demonstration depends on.

    A subclass's code may read any column, so each is found by trying the row without it, and
    then with it blank.
    """
    cells, demonstration = dict(row.meta), pvp.state(row, row.label or "")
    for name in row.meta:
        dropped = {column: cell for column, cell in cells.items() if column != name}
        for reduced in (dropped, cells | {name: ""}):
            with suppress(Exception):  # The PVP needs the column.
                if pvp.state(replace(row, meta=reduced), row.label or "") == demonstration:
                    cells = reduced
                    break
    return cells


@dataclass(frozen=True)
class Sampler:
    source: Demonstrations
    prompted: Asking
    candidates: dict[str, list[list[Example]]]
    """By a row's text, its nearest rows of each label."""

    def shown(self, row: Example, draw: Hashable) -> list[Example]:
        """A row's demonstrations. They depend on its text, and not on its place in the file."""
        if self.source.embedder is None:
            return self.source.others(row, range(len(self.source.pool)))
        generator = random.Random(ascii((self.source.seed, draw, row.text)))
        return [generator.choice(nearest) for nearest in self.candidates[row.text] if nearest]

    def context(self, draw: Hashable) -> Context:
        retrieved = self.source.embedder is not None
        return lambda row, parts: with_demonstrations(
            self.prompted, self.shown(row, draw), parts, cloze_first=retrieved
        )
