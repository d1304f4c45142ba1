"""A PVP on any model that scores slots: rows to questions, and word scores to label scores.

Scores are numpy arrays here. A local model's subclass gives tensors, which carry gradients.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from promptkit.data.targets import NO_ANSWER, unanswered
from promptkit.errors import InputError
from promptkit.feedback import Tally, collect_warnings, progress, warn, warn_over_parts
from promptkit.lazy import in_blocks
from promptkit.models.capabilities import Backend, Question, ScoresSlots, is_local
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part
from promptkit.prompts.pvp import PVP

if TYPE_CHECKING:
    from torch import Tensor

Scores = TypeVar("Scores", np.ndarray, "Tensor")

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
    model: Backend
    pvp: PVP

    def cloze(self, row: Example, context: Context | None = None) -> Any:
        """The row as a `Question`, or None if the PVP skips it. A subclass gives its tokens."""
        if (parts := self.pvp.ask(row)) is None:
            return None
        words = [word for words in self.pvp.words(row).values() for word in words]
        return Question(context(row, parts) if context else parts, words)

    def check(self, rows: Sequence[Example]) -> None:
        """Refuse a PVP that this model cannot score."""
        if self.pvp.generated_label:
            raise InputError("A PVP that generates its answer needs a local masked model.")
        label_of_word: dict[str, str] = {}
        for label, words in self.pvp.label_words.items():
            for word in words:
                if (other := label_of_word.setdefault(word.casefold(), label)) != label:
                    raise InputError(
                        f"{other} and {label} both have the word '{word}', in some case. Give "
                        "each label words of its own."
                    )

    def word_scores(self, clozes: Sequence[Any]) -> "np.ndarray | Tensor":
        """(rows, words) log-probabilities, with the words in the order of their labels."""
        assert isinstance(self.model, ScoresSlots)
        return self.model.score_slots(clozes, self.pvp.multi_token)

    def label_scores(self, clozes: Sequence[Any]) -> "np.ndarray | Tensor":
        """(rows, labels), unnormalised."""
        scores = np.asarray(self.word_scores(clozes))
        answers = dict(enumerate(scores.argmax(axis=1).tolist())) if self.model.options.chat else {}
        return self.with_answers(self.verbalize(scores), answers)

    @property
    def word_labels(self) -> list[int]:
        """The number of each word's label."""
        return [label for label, words in enumerate(self.pvp.label_words.values()) for _ in words]

    def with_answers(self, scores: Scores, answers: Mapping[int, int]) -> Scores:
        """Make each row's best label the one whose word the reply named. `answers` is row to word.

        Otherwise a label could lose for having unlikely synonyms.
        """
        rows, word_labels = list(answers), self.word_labels
        labels = [word_labels[word] for word in answers.values()]
        if isinstance(scores, np.ndarray):
            scores, best = scores.copy(), scores[rows].max(axis=1)
        else:
            scores, best = scores.clone(), scores[rows].amax(dim=1)
        with np.errstate(invalid="ignore"):  # An unanswered row becomes NaN, and is put back below.
            deficit = best - scores[rows, labels]
        deficit[deficit > 0] += 1e-3
        scores[rows, labels] += deficit
        scores[scores != scores] = NO_ANSWER  # Only NaN differs from itself.
        return scores

    def verbalize(self, word_scores: Scores) -> Scores:
        """Turn (rows, words) scores into (rows, labels), with the PVP's `label_scores`."""
        words = self.pvp.label_words
        sizes = list(map(len, words.values()))
        if isinstance(word_scores, np.ndarray) and type(self.pvp).label_scores is PVP.label_scores:
            blocks = np.split(word_scores, np.cumsum(sizes[:-1]), axis=1)
            return np.stack([block.mean(axis=1) for block in blocks], axis=1)

        import torch  # A subclass's `label_scores` is promised tensors, whatever the model.

        columns = torch.as_tensor(word_scores).split(sizes, dim=1)
        by_label = self.pvp.label_scores(dict(zip(words, columns, strict=True)))
        scores = torch.stack([by_label[label] for label in words], dim=1)
        return scores.detach().numpy() if isinstance(word_scores, np.ndarray) else scores

    def scores(
        self, rows: Sequence[Example], context: Context | None = None, *, insist: bool = False
    ) -> np.ndarray:
        """(rows, labels), unnormalised. A skipped row has NaN, and an unanswered one `NO_ANSWER`.

        With `insist`, a chat model that answers none of its first rows stops the command.
        """
        scores = np.full((len(rows), len(self.pvp.labels)), np.nan)
        report = getattr(self.model, "unanswered", None) if self.model.options.chat else None
        first_rows: list[int] = []
        if insist and report and not report.has_answered and len(rows) >= _FIRST_ROWS:
            # They are spread out, in case a sorted file starts with rows that are all refused.
            first_rows = np.linspace(0, len(rows) - 1, _FIRST_ROWS, dtype=int).tolist()
        others = in_blocks((row for row in range(len(rows)) if row not in first_rows), CHUNK)
        chunks, chunk_warnings = list(filter(None, [first_rows, *others])), []
        for chunk in progress(chunks, f"Scoring {len(rows):,} rows"):
            with collect_warnings() as warnings:
                clozes = {row: cloze for row in chunk if (cloze := self.cloze(rows[row], context))}
                if clozes:
                    scores[list(clozes)] = self._score_array(list(clozes.values()))
                shortened = sum(getattr(cloze, "shortened", False) for cloze in clozes.values())
                warn_shortened(shortened, len(chunk), self.model.max_length)
            chunk_warnings.append((len(chunk), warnings))
            if report and chunk is first_rows:
                report.require_any(~unanswered(scores[first_rows]))
        warn_over_parts(chunk_warnings)
        return scores

    def _score_array(self, clozes: Sequence[Any]) -> np.ndarray:
        """`label_scores` with no gradients, and no lower than `ABSENT` in an answered row."""
        if is_local(self.model):
            import torch

            with torch.no_grad():
                scores = torch.as_tensor(self.label_scores(clozes)).cpu().numpy()
        else:
            scores = np.asarray(self.label_scores(clozes))
        return np.where(unanswered(scores)[:, None], scores, scores.clip(ABSENT))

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
