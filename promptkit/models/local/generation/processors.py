"""Logits processors, for promptkit's sampler or for transformers' `generate`."""

from collections.abc import Sequence

from torch import Tensor
from transformers import LogitsProcessor, NoBadWordsLogitsProcessor
from transformers import LogitsProcessorList as LogitsProcessorList


class Shifted(LogitsProcessor):
    """Adds a fixed (vocabulary,) vector to the logits."""

    def __init__(self, shift: Tensor) -> None:
        self.shift = shift

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return scores + self.shift.to(scores)


def banning(sequences: Sequence[Sequence[int]]) -> LogitsProcessor:
    return NoBadWordsLogitsProcessor([list(ids) for ids in sequences])
