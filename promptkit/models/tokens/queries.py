"""What each kind of model must be fed, and where it must be read, to score a cloze's words."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from promptkit.models.tokens.encoding import Cloze, Tokens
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


class Pick(NamedTuple):
    position: int
    token: int
    cell: int
    """The (row, word) score that this log-probability adds to, flattened."""
    weight: float


def masked(cloze: Cloze, word: Ids, mask_id: int) -> Reading:
    return Reading(Query(cloze.filled((mask_id,) * len(word))), len(cloze.before))


def causal(cloze: Cloze, word: Ids, start_id: int) -> Reading:
    before = cloze.before or (start_id,)
    return Reading(Query(Tokens((before + word + cloze.after)[:-1])), len(before) - 1, cloze.after)


def seq2seq(cloze: Cloze, word: Ids, start_id: int, sentinel: Ids) -> Reading:
    """`sentinel` is empty for a model that answers a question instead of filling a span."""
    query = Query(Tokens((start_id, *sentinel, *word[:-1])), cloze.filled(sentinel))
    return Reading(query, len(sentinel))


def word_picks(
    clozes: Sequence[Cloze], read: Callable[[Cloze, Ids], Reading], rule: str
) -> dict[Query, list[Pick]]:
    """The log-probabilities to pick from each query. Words with the same input share a query."""
    picks: dict[Query, list[Pick]] = defaultdict(list)
    for row, cloze in enumerate(clozes):
        for column, word in enumerate(cloze.words):
            if not word:
                continue
            reading = read(cloze, word)
            weights = {
                "mean": [1 / len(word)] * len(word),
                "sum": [1.0] * len(word),
                "first": [1.0] + [0.0] * (len(word) - 1),
            }[rule] + [1.0] * len(reading.rest)
            cell, tokens = row * len(cloze.words) + column, word + reading.rest
            for step, (token, weight) in enumerate(zip(tokens, weights, strict=True)):
                picks[reading.query].append(Pick(reading.start + step, token, cell, weight))
    return picks
