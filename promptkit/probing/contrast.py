"""Contrast sets: one row stated with each label's word, read at the last token.

With two labels a set is CCS's pair. With more, exactly one of its statements is true, so no gold
label is needed to build it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.feedback import progress
from promptkit.models.scoring import Prompted, warn_shortened
from promptkit.prompts.example import Example

_STATEMENTS_AT_A_TIME = 128
_FLAT = 1e-5


def can_state(prompted: Prompted, row: Example) -> bool:
    pvp = prompted.pvp
    return pvp.ask(row) is not None and all(words[0] for words in pvp.words(row).values())


def contrast_states(
    prompted: Prompted, rows: Sequence[Example], layers: slice = slice(None)
) -> np.ndarray:
    """(rows, labels, layers, hidden), for rows that the PVP can state."""
    model, pvp = prompted.model, prompted.pvp
    step = max(1, _STATEMENTS_AT_A_TIME // len(pvp.labels))
    chunks, shortened = [], 0
    for start in progress(range(0, len(rows), step), f"Reading {len(rows):,} rows"):
        # One cloze for all the words, so that a long row is cut alike in each statement.
        clozes = [
            model.encoder.cloze(pvp.ask(row) or [], [words[0] for words in pvp.words(row).values()])
            for row in rows[start : start + step]
        ]
        shortened += sum(cloze.shortened for cloze in clozes)
        states = model.last_states([cloze.filled(word) for cloze in clozes for word in cloze.words])
        chunks.append(states.reshape(len(clozes), -1, *states.shape[1:])[:, :, layers].copy())
    warn_shortened(shortened, len(rows), model.max_length)
    return np.concatenate(chunks)


@dataclass(frozen=True)
class Normaliser:
    """Removes what an answer word adds to every row, which a probe would otherwise learn."""

    means: np.ndarray
    """(labels, layers, hidden)"""
    scales: np.ndarray
    """(labels, layers, 1). Zero where every row has the same state."""

    @classmethod
    def fit(cls, states: np.ndarray) -> "Normaliser":
        means = states.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = np.linalg.norm(states - means, axis=-1, keepdims=True).mean(axis=0)
        varies = spread > _FLAT * np.linalg.norm(means, axis=-1, keepdims=True)
        size = np.float32(np.sqrt(states.shape[-1]))
        return cls(means, np.divide(size, spread, out=np.zeros_like(spread), where=varies))

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return (states - self.means) * self.scales

    @property
    def informative(self) -> np.ndarray:
        """(layers,)"""
        return self.scales.max(axis=(0, 2)) > 0

    def layer(self, index: int) -> "Normaliser":
        return Normaliser(self.means[:, index : index + 1], self.scales[:, index : index + 1])
