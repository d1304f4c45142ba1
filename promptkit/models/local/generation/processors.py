"""Logits processors, for promptkit's sampler or for transformers' `generate`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList, NoBadWordsLogitsProcessor

from promptkit.models.local.language_model import LanguageModel

__all__ = ["LogitsProcessorList", "Shifted", "banning", "without_words"]


class Shifted(LogitsProcessor):
    def __init__(self, shift: Tensor) -> None:
        self.shift = shift

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        return scores + self.shift.to(scores)


def banning(sequences: Sequence[Sequence[int]]) -> LogitsProcessor:
    return NoBadWordsLogitsProcessor([list(ids) for ids in sequences])


def without_words(model: LanguageModel, words: Sequence[str]) -> LogitsProcessor:
    """Each word's usual tokens, in several cases, with and without a space before."""
    cased = {case for w in words for case in (w, w.lower(), w.capitalize(), w.title(), w.upper())}
    spellings = {model.encoder.word(word, context) for word in cased for context in (" ", "")}
    return banning(sorted(filter(None, spellings)))
