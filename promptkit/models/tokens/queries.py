"""What each kind of model must be fed, and where it must be read, to score a word."""

from dataclasses import dataclass

from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids


@dataclass(frozen=True)
class Query:
    tokens: Tokens
    source: Tokens | None = None
    """The encoder's input, when `tokens` goes to a decoder."""


@dataclass(frozen=True)
class Reading:
    """How to read one word: the input, and the position at which its first token is predicted."""

    query: Query
    start: int
    rest: Ids = ()
    """Tokens after the word that count toward its score."""
