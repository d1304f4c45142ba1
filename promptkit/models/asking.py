"""A PVP on any model that scores slots: rows to questions, and word scores to label scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.feedback import Tally, progress, warn
from promptkit.models.capabilities import Question
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part
from promptkit.prompts.pvp import PVP

CHUNK = 256
"""Rows encoded at a time, which bounds memory however long the file is."""
ABSENT = -1e4
"""The score of a candidate that a row lacks. Finite, so that gradients are too."""

Context = Callable[[Example, list[Part]], list[Part]]
"""Adds demonstrations to a row's parts."""


@dataclass(frozen=True)
class Asking:
    model: Any
    """A back end that has the capability `ScoresSlots`."""
    pvp: PVP

    def cloze(self, row: Example, context: Context | None = None) -> Any:
        """The row as `word_scores` takes it, or None if the PVP skips it."""
        if (parts := self.pvp.ask(row)) is None:
            return None
        words = [word for words in self.pvp.words(row).values() for word in words]
        return Question(context(row, parts) if context else parts, words)

    def check(self, rows: Sequence[Example]) -> None:
        if self.pvp.generated_label:
            raise InputError("A PVP that generates its answer needs a local masked model.")
        owners: dict[str, str] = {}
        for label, words in self.pvp.label_words.items():
            for word in words:
                if (other := owners.setdefault(word.casefold(), label)) != label:
                    raise InputError(
                        f"{other} and {label} both have the word '{word}', in some case. Give "
                        "each label words of its own."
                    )

    def word_scores(self, clozes: Sequence[Any]) -> Tensor:
        return torch.as_tensor(self.model.score_slots(clozes, self.pvp.multi_token))

    def label_scores(self, clozes: Sequence[Any]) -> Tensor:
        return self.verbalize(self.word_scores(clozes))

    def verbalize(self, word_scores: Tensor) -> Tensor:
        words = self.pvp.label_words
        columns = word_scores.split([len(own) for own in words.values()], dim=1)
        scores = self.pvp.label_scores(dict(zip(words, columns, strict=True)))
        return torch.stack([scores[label] for label in words], dim=1)

    def scores(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        """(rows, labels), unnormalised, with NaN for a row that the PVP skips."""
        scores = np.full((len(rows), len(self.pvp.labels)), np.nan)
        shortened = 0
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            made = {n: self.cloze(rows[n], context) for n in range(start, len(rows))[:CHUNK]}
            clozes = {n: cloze for n, cloze in made.items() if cloze is not None}
            shortened += sum(getattr(cloze, "shortened", False) for cloze in clozes.values())
            if clozes:
                with torch.no_grad():
                    found = self.label_scores(list(clozes.values()))
                scores[list(clozes)] = found.clamp(min=ABSENT).cpu().numpy()
        warn_shortened(shortened, len(rows), self.model.max_length)
        return scores

    def log_probs(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        return normalised(self.scores(rows, context))


def normalised(scores: np.ndarray) -> np.ndarray:
    """Log-softmax over the last axis. A row of NaN stays so."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def warn_shortened(shortened: int, total: int, max_length: int) -> None:
    if shortened:
        warn(Tally(shortened, total, f"were shortened to fit {max_length} tokens."))
