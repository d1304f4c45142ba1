"""Patterns and label words to try when the user gave none."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy.optimize import linear_sum_assignment

from promptkit.models.weights import LanguageModel

WORD_SETS = (
    ("terrible", "great"),
    ("No", "Yes"),
    ("terrible", "okay", "great"),
    ("No", "Maybe", "Yes"),
    ("terrible", "bad", "good", "great"),
    ("terrible", "bad", "okay", "good", "great"),
)
_WORDS_PER_LABEL = 3
_FILLERS = frozenset({"and", "or", "of", "the", "not", "label", "class"})

Columns = list[list[int]]
"""For each label, its words' columns in a table of the rows' word scores."""
Verbalizer = Callable[[np.ndarray, np.ndarray], Columns]
"""Learns label words from (rows, words) scores and those rows' label ids."""


def patterns(fields: Sequence[str]) -> list[str]:
    """Stock patterns, the most useful first. The first for a single text has no English in it."""
    text = " ".join(f"{{{name}}}" for name in fields)
    single = [
        f" {{mask}}: {text}",
        f"{text} It was {{mask}}.",
        f"{text} This is about {{mask}}.",
        f"{text} Category: {{mask}}.",
        f"{text} This is {{mask}}.",
    ]
    if len(fields) != 2:
        return single
    # Two columns may be a pair to compare or the two halves of one text, so both are tried.
    first, second = f"{{{fields[0]}|strip_punct}}", f"{{{fields[1]}|lower_first}}"
    return [f"{first}? {{mask}}, {second}", *single[:2], f"{first}. {{mask}}, {second}", single[2]]


@dataclass(frozen=True)
class Lexicon:
    """The one-token words that a label may be given, whatever the pattern."""

    words: Sequence[str]
    token_ids: Sequence[int]
    verbalizers: dict[str, Verbalizer]

    @classmethod
    def build(cls, model: LanguageModel, labels: Sequence[str], likely: Sequence[int]) -> "Lexicon":
        """Gather words from the labels' names, the stock sets and the `likely` tokens.

        `likely` ranks the vocabulary by how readily the model puts each token in a slot.
        """
        columns: dict[int, int] = {}

        def column(word: str) -> int | None:
            ids = model.encoder.word(word, " ")
            token = ids[0] if ids and model.whole_word(ids[0]) else None
            return None if token is None else columns.setdefault(token, len(columns))

        verbalizers: dict[str, Verbalizer] = {}
        by_label = [{column(word) for word in _name_words(label)} for label in labels]
        uses = Counter(chain(*by_label))
        unshared = [sorted(c for c in name if c is not None and uses[c] == 1) for name in by_label]
        if all(unshared):
            verbalizers["label names"] = lambda scores, ids: unshared
        for words in (words for words in WORD_SETS if len(words) == len(labels)):
            word_columns = [c for c in map(column, words) if c is not None]
            if len(set(word_columns)) == len(labels):
                verbalizers["/".join(words)] = partial(_assign, word_columns)
        for token in likely:
            if len(columns) >= 300 + 2 * _WORDS_PER_LABEL * len(labels):
                break
            if model.whole_word(token):
                columns.setdefault(token, len(columns))
        verbalizers["search"] = partial(_search, len(labels))
        return cls([model.whole_word(token) or "" for token in columns], list(columns), verbalizers)


def _name_words(label: str) -> Iterator[str]:
    for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)):
        if word.lower() not in _FILLERS and (len(word) > 1 or not word.isascii()):
            yield from (word.lower(), word.capitalize())


def _class_margins(scores: np.ndarray, ids: np.ndarray, classes: int) -> np.ndarray:
    """(labels, words): how far above its mean a word scores on each label's rows."""
    one_hot = np.eye(classes)[ids]
    sums = one_hot.T @ (scores - scores.mean(axis=0, dtype=float))
    # In a fold of one class all margins are zero, and rounding error must not choose its words.
    return (sums / np.maximum(one_hot.sum(axis=0), 1)[:, None]).round(9)


def _assign(columns: list[int], scores: np.ndarray, ids: np.ndarray) -> Columns:
    """Give a fixed set of words to the labels that they suit best."""
    margins = _class_margins(scores[:, columns], ids, len(columns))
    return [[columns[n]] for n in linear_sum_assignment(margins, maximize=True)[1]]


def _search(classes: int, scores: np.ndarray, ids: np.ndarray) -> Columns:
    """Each label takes the words that set its rows furthest apart, and no word serves two."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    margins = _class_margins(centred, ids, classes) / np.sqrt(centred.std(axis=0) + 1e-6)
    per_label = max(1, min(_WORDS_PER_LABEL, scores.shape[1] // classes))
    chosen = linear_sum_assignment(np.repeat(margins, per_label, axis=0), maximize=True)[1]
    return chosen.reshape(classes, per_label).tolist()
