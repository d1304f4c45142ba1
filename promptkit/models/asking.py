"""A PVP on any model that scores slots: rows to questions, and word scores to label scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptkit.data.targets import NO_ANSWER, unanswered
from promptkit.errors import InputError
from promptkit.feedback import Tally, collect_warnings, progress, warn, warn_over_parts
from promptkit.lazy import in_blocks
from promptkit.models.capabilities import Question
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part
from promptkit.prompts.pvp import PVP

CHUNK = 256
"""Rows encoded at a time, which bounds memory however long the file is."""
_FIRST_ROWS = 8
"""If a chat model answers none of so many rows, the others are not asked."""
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
        scores = self.word_scores(clozes)
        answers = dict(enumerate(scores.argmax(dim=1).tolist())) if self.model.options.chat else {}
        return self.with_answers(self.verbalize(scores), answers)

    @property
    def word_labels(self) -> list[int]:
        """The number of each word's label."""
        return [label for label, words in enumerate(self.pvp.label_words.values()) for _ in words]

    def with_answers(self, scores: Tensor, answers: Mapping[int, int]) -> Tensor:
        """Put first in each row the label whose word the reply named. `answers` is row to word.

        Otherwise a label could lose for having unlikely synonyms.
        """
        rows, owners = list(answers), self.word_labels
        labels, scores = [owners[word] for word in answers.values()], scores.clone()
        behind = scores[rows].max(dim=1).values - scores[rows, labels]
        scores[rows, labels] += behind + 1e-3 * (behind > 0)
        return scores.masked_fill(scores.isnan(), NO_ANSWER)

    def verbalize(self, word_scores: Tensor) -> Tensor:
        words = self.pvp.label_words
        columns = word_scores.split([len(own) for own in words.values()], dim=1)
        scores = self.pvp.label_scores(dict(zip(words, columns, strict=True)))
        return torch.stack([scores[label] for label in words], dim=1)

    def scores(
        self, rows: Sequence[Example], context: Context | None = None, *, insist: bool = False
    ) -> np.ndarray:
        """(rows, labels), unnormalised. A skipped row has NaN, and an unanswered one `NO_ANSWER`.

        With `insist`, a chat model that answers none of its first rows stops the command.
        """
        scores = np.full((len(rows), len(self.pvp.labels)), np.nan)
        report = getattr(self.model, "unanswered", None) if self.model.options.chat else None
        first: list[int] = []
        if insist and report and not report.has_answered and len(rows) >= _FIRST_ROWS:
            # They are spread out, in case a sorted file starts with rows that are all refused.
            first = np.linspace(0, len(rows) - 1, _FIRST_ROWS, dtype=int).tolist()
        others = in_blocks((row for row in range(len(rows)) if row not in first), CHUNK)
        parts = []
        for chunk in progress(list(filter(None, [first, *others])), f"Scoring {len(rows):,} rows"):
            with collect_warnings() as warnings:
                self._fill(scores, {row: self.cloze(rows[row], context) for row in chunk})
            parts.append((len(chunk), warnings))
            if report and chunk is first:
                report.require_any(~unanswered(scores[first]))
        warn_over_parts(parts)
        return scores

    @torch.no_grad()
    def _fill(self, scores: np.ndarray, made: Mapping[int, Any]) -> None:
        """Score the rows that have a cloze."""
        if clozes := {row: cloze for row, cloze in made.items() if cloze is not None}:
            found = self.label_scores(list(clozes.values())).cpu().numpy()
            scores[list(clozes)] = np.where(unanswered(found)[:, None], found, found.clip(ABSENT))
        shortened = sum(getattr(cloze, "shortened", False) for cloze in clozes.values())
        warn_shortened(shortened, len(made), self.model.max_length)

    def log_probs(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        return normalised(self.scores(rows, context))


def normalised(scores: np.ndarray) -> np.ndarray:
    """Log-softmax over the last axis. A skipped or unanswered row stays so."""
    missing = unanswered(scores)[..., None]
    shifted = np.where(missing, 0, scores)
    shifted = shifted - shifted.max(axis=-1, keepdims=True)
    return np.where(missing, scores, shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def warn_shortened(shortened: int, total: int, max_length: int) -> None:
    if shortened:
        warn(Tally(shortened, total, f"were shortened to fit {max_length} tokens."))
