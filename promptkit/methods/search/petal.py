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


def ratio_scores(log_probs: np.ndarray, is_label: np.ndarray) -> np.ndarray:
    """Each word's log-odds on a label's rows minus those on the rest, with both sides balanced."""
    log_probs = log_probs.astype(float)
    odds = log_probs - np.log(-np.expm1(np.minimum(log_probs, -1e-9)))
    weight = (~is_label).sum() / is_label.sum()
    return weight * odds[is_label].sum(axis=0) - odds[~is_label].sum(axis=0)


def petal_choice(
    templates: Sequence[Slots], count: int = WORDS, vocabulary: Collection[str] | None = None
) -> Choice:
    """One verbalizer for all the templates. A word goes to the label for which it scores best."""
    first, scored = templates[0], []

    def allowed(token: int) -> bool:
        word = first.word(token) or ""
        return len(word) > 1 and (vocabulary is None or word in vocabulary)

    usable = np.flatnonzero([allowed(token) for token in range(first.log_probs.shape[1])])
    for label in range(len(first.task.labels)):
        views = [(s.log_probs, label_ids(s.rows, s.task) == label) for s in templates]
        likelihood = sum(log_probs[mask][:, usable].sum(axis=0) for log_probs, mask in views)
        tokens = usable[np.argsort(-np.asarray(likelihood), kind="stable")[:CANDIDATES]]
        scores = np.sum([ratio_scores(table[:, tokens], mask) for table, mask in views], axis=0)
        scored += [(-score, int(token), label) for score, token in zip(scores, tokens, strict=True)]
    chosen: list[list[int]] = [[] for _ in first.task.labels]
    taken = set()
    for _, token, label in sorted(scored):
        if token not in taken and len(chosen[label]) < count:
            taken.add(token)
            chosen[label].append(token)
    if not all(chosen):
        raise InputError(
            "Too few whole words are left to give each label one. Put a space before {mask}, "
            "lower --words, or give more unlabelled text."
        )
    return chosen
