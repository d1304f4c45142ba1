"""What a method can ask of a model. A back end offers any of these, and is refused for the rest.

Each capability's docstring completes the refusal "... needs a model that can".
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self, TypeGuard, runtime_checkable

import numpy as np

from promptkit.models.options import Model, Sampling, Tap
from promptkit.models.reply import Reply
from promptkit.prompts.chat import ChatPrompt
from promptkit.prompts.parts import Part

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from promptkit.models.local.backend import LocalModel


@dataclass(frozen=True)
class Question:
    """A cloze, and the words that may fill its slot. An empty word is one that the row lacks."""

    parts: Sequence[Part]
    words: Sequence[str]


class Backend(Protocol):
    """What every opened model has, whatever its capabilities."""

    options: Model
    name: str
    kind: str
    """masked, causal or seq2seq."""
    max_length: int
    tuned: bool
    """Whether training has changed its weights."""


@runtime_checkable
class ScoresSlots(Backend, Protocol):
    """Score the words at a slot."""

    def score_slots(self, questions: Sequence[Question], rule: str, /) -> np.ndarray:
        """(questions, words) log-probabilities. `rule` makes one score of a word's tokens."""


@runtime_checkable
class Generates(Backend, Protocol):
    """Write text."""

    def write(
        self, prompts: Sequence[tuple[str, int, Hashable]], settings: Sampling, /
    ) -> list[list[str]]:
        """The texts that follow each (prompt, number of samples, seed)."""


@runtime_checkable
class Chats(Backend, Protocol):
    """Reply to a list of messages."""

    def chat(self, prompts: Sequence[ChatPrompt], /, with_confidence: bool = False) -> list[Reply]:
        """A prompt with `max_tokens` is sent just as it is. Any other gets room to think."""


@runtime_checkable
class ChangesSystem(Backend, Protocol):
    """Take another system prompt."""

    def with_system(self, system: str, /) -> Self:
        """A copy that shares this one's weights or connection."""


@runtime_checkable
class ScoresReplies(Backend, Protocol):
    """Give the likelihood of a reply."""

    def log_likelihood(self, prompts: Sequence[ChatPrompt], replies: Sequence[str], /) -> float:
        """Of each reply and its end after its prompt, summed."""


@runtime_checkable
class GivesStates(Backend, Protocol):
    """Give its hidden states."""

    def read_statements(
        self, questions: Sequence[Question], tap: Tap, rule: str | None, /
    ) -> list[dict[str, np.ndarray]]:
        """For each question, the (words, layers, hidden) `states` with each word in the slot.

        `shortened` says whether its text was cut. Given a `rule`, `scores` has the words' scores.
        """


@runtime_checkable
class Tunable(Backend, Protocol):
    """Be fine-tuned."""

    def network_to_tune(self) -> "PreTrainedModel":
        """The torch module that training changes in place."""


def is_local(model: Backend) -> "TypeGuard[LocalModel]":
    """Whether the model's weights are on this machine. Asking loads no torch."""
    return isinstance(model, Tunable)
