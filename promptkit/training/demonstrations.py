"""Solved examples written beside the row that is being asked."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.models import references
from promptkit.models.asking import Asking, Context
from promptkit.models.local.embedder import Embedder
from promptkit.prompts.example import Example
from promptkit.prompts.parts import BREAK, Part, Text

_NEAREST_SHARE = 0.5


def with_demonstrations(
    prompted: Asking, shown: Sequence[Example], asked: list[Part], *, asked_first: bool = False
) -> list[Part]:
    masked = prompted.model.kind == "masked"
    gap: Part = BREAK if masked else Text("\n\n")
    stated = list(filter(None, (prompted.pvp.state(row, row.label or "") for row in shown)))
    # A model that reads left to right learns nothing from what follows the slot.
    blocks = [asked, *stated] if asked_first and masked else [*stated, asked]
    return [part for block in blocks for part in (gap, *block)][1:]


@dataclass(frozen=True)
class Demonstrations:
    """With an embedder, LM-BFF's: one similar row of each class. Without, all the rows in order."""

    pool: Sequence[Example]
    embedder: Embedder | None = None
    draws: int = 1
    seed: int = 0

    def sampler(self, prompted: Asking, rows: Sequence[Example]) -> "Sampler":
        candidates = {}
        if self.embedder is not None:
            similar = self.embedder.embed([row.text for row in rows]) @ self._embeddings.T
            usable = [n for n, row in enumerate(self.pool) if prompted.pvp.ask(row) is not None]
            for row, similarity in zip(rows, similar, strict=True):
                candidates[row.text] = self._nearest(row, similarity, usable, prompted.pvp.labels)
        return Sampler(self, prompted, candidates)

    @cached_property
    def _embeddings(self) -> np.ndarray:
        assert self.embedder is not None
        return self.embedder.embed([row.text for row in self.pool])

    def _nearest(
        self, row: Example, similarity: np.ndarray, usable: list[int], labels: Sequence[str]
    ) -> list[list[Example]]:
        ranked = [self.pool[n] for n in sorted(usable, key=lambda n: -similarity[n])]
        others = [other for other in ranked if other.text != row.text]
        keep = max(1, int(len(others) // len(labels) * _NEAREST_SHARE))
        return [[other for other in others if other.label == label][:keep] for label in labels]

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "pool": [{"meta": dict(row.meta), "label": row.label} for row in self.pool],
            "embedder": self.embedder and references.save_embedder(self.embedder, folder),
            "draws": self.draws,
            "seed": self.seed,
        }

    @classmethod
    def load(
        cls, content: dict[str, Any], fields: tuple[str, ...], folder: Path
    ) -> "Demonstrations":
        pool = [Example(row["meta"], fields, row["label"]) for row in content["pool"]]
        embedder = content["embedder"] and references.open_embedder(content["embedder"], folder)
        return cls(pool, embedder, content["draws"], content["seed"])


@dataclass(frozen=True)
class Sampler:
    source: Demonstrations
    prompted: Asking
    candidates: dict[str, list[list[Example]]]

    def shown(self, row: Example, draw: object) -> list[Example]:
        """A draw depends on the row's text, not on its place or its neighbours in the file."""
        if self.source.embedder is None:
            return [other for other in self.source.pool if other.text != row.text]
        generator = random.Random(ascii((self.source.seed, draw, row.text)))
        return [generator.choice(own) for own in self.candidates[row.text] if own]

    def context(self, draw: object) -> Context:
        retrieved = self.source.embedder is not None
        return lambda row, parts: with_demonstrations(
            self.prompted, self.shown(row, draw), parts, asked_first=retrieved
        )
