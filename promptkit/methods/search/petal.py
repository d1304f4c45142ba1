"""PETAL (Schick, Schmid and Schütze, 2020): the words that best tell one label from the rest."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from promptkit.data.targets import label_ids
from promptkit.errors import InputError
from promptkit.methods.search.label_words import Choice, Slots
from promptkit.prompts.example import Example

WORDS = 10
FREQUENT_WORDS = 10_000
CANDIDATES = 1000


def frequent_words(rows: Sequence[Example]) -> set[str]:
    counts = Counter(word for row in rows for word in row.text.split())
    return {word for word, _ in counts.most_common(FREQUENT_WORDS)}


def ratio_scores(log_probs: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Each word's log-odds on a label's `own` rows, weighed up to match, less those on the rest."""
    log_probs = log_probs.astype(float)
    odds = log_probs - np.log(-np.expm1(np.minimum(log_probs, -1e-9)))
    return (~own).sum() / own.sum() * odds[own].sum(axis=0) - odds[~own].sum(axis=0)


def petal_choice(
    patterns: Sequence[Slots], count: int = WORDS, vocabulary: Collection[str] | None = None
) -> Choice:
    """One verbalizer for all the `patterns`. A word that two labels want goes to the keener."""
    first, scored = patterns[0], []

    def allowed(token: int) -> bool:
        word = first.word(token) or ""
        return len(word) > 1 and (vocabulary is None or word in vocabulary)

    usable = np.array(
        [token for token in range(first.log_probs.shape[1]) if allowed(token)], dtype=int
    )
    for label in range(len(first.task.labels)):
        views = [
            (slots.log_probs, label_ids(slots.rows, slots.task) == label) for slots in patterns
        ]
        likelihood = sum(log_probs[own][:, usable].sum(axis=0) for log_probs, own in views)
        tokens = usable[np.argsort(-np.asarray(likelihood), kind="stable")[:CANDIDATES]]
        scores = np.sum(
            [ratio_scores(log_probs[:, tokens], own) for log_probs, own in views], axis=0
        )
        scored += [(-score, int(token), label) for score, token in zip(scores, tokens, strict=True)]
    chosen: list[list[int]] = [[] for _ in first.task.labels]
    taken = set()
    for _, token, label in sorted(scored):
        if token not in taken and len(chosen[label]) < count:
            taken.add(token)
            chosen[label].append(token)
    if not all(chosen):
        raise InputError(
            "Too few whole words are left to give each label its own. Put a space before {mask}, "
            "lower --words, or give more unlabelled text."
        )
    return chosen
