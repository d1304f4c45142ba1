"""What a method can ask of a model. A back end offers any of these, and is refused for the rest.

Each protocol's docstring completes the refusal "... needs a model that can".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from promptkit.models.options import Sampling, Tap
from promptkit.prompts.parts import Part


@dataclass(frozen=True)
class Question:
    """A cloze, and the words that may fill its slot. An empty word is one that the row lacks."""

    parts: Sequence[Part]
    words: Sequence[str]


@runtime_checkable
class ScoresSlots(Protocol):
    """Score the words at a slot."""

    def score_slots(self, questions: Sequence[Question], rule: str) -> np.ndarray:
        """(questions, words) log-probabilities. `rule` makes one score of a word's tokens."""


@runtime_checkable
class Generates(Protocol):
    """Write text."""

    def write(
        self, asked: Sequence[tuple[str, int, object]], settings: Sampling
    ) -> list[list[str]]:
        """The texts that follow each (prompt, samples, seed)."""


@runtime_checkable
class GivesStates(Protocol):
    """Give its hidden states."""

    def read_statements(
        self, questions: Sequence[Question], tap: Tap, rule: str | None
    ) -> list[dict[str, np.ndarray]]:
        """For each question, the (words, layers, hidden) `states` with each word in the slot.

        `shortened` says whether its text was cut. Given a `rule`, `scores` has the words' scores.
        """


@runtime_checkable
class Tunable(Protocol):
    """Be fine-tuned."""

    def network_to_tune(self) -> Any:
        """The torch module that training changes in place."""
