"""Seeded draws. They use Python's generator, so the rows never depend on a library's version."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from promptkit.prompts.example import Example

T = TypeVar("T")


def shuffled(items: Sequence[T], seed: int, purpose: str) -> list[T]:
    """`purpose` keeps the draws made under one seed independent of each other."""
    generator = random.Random(f"{purpose}:{seed}")
    keys = [generator.random() for _ in items]
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def sample(items: Sequence[T], size: int | None, seed: int, purpose: str) -> list[T]:
    """At most `size` items, in their first order."""
    if size is None or size >= len(items):
        return list(items)
    return [items[index] for index in sorted(shuffled(range(len(items)), seed, purpose)[:size])]


def k_shot(rows: Sequence[Example], k: int | None, seed: int) -> list[int]:
    """Indices of up to `k` rows of each label. A smaller `k` draws a subset of a larger one."""
    seen: Counter[str] = Counter()
    drawn = []
    for index in shuffled(range(len(rows)), seed, "k-shot"):
        label = rows[index].label
        if label is not None and (k is None or seen[label] < k):
            seen[label] += 1
            drawn.append(index)
    return drawn


def in_total(rows: Sequence[Example], total: int, seed: int, labels: Sequence[str]) -> list[int]:
    """Indices of `total` rows, shared evenly among `labels`, with any remainder to the earlier.

    A class that runs out leaves its share to the others. With no labels named, rows are just drawn.
    """
    drawn, seen, turn = k_shot(rows, None, seed), Counter[str](), {}
    if not labels:
        return drawn[:total]
    for index in drawn:
        label = rows[index].label or ""
        turn[index] = (seen[label], labels.index(label))
        seen[label] += 1
    chosen = set(sorted(drawn, key=turn.__getitem__)[:total])
    return [index for index in drawn if index in chosen]


def spread(labels: Sequence[object]) -> list[int]:
    """An order in which every stretch holds the labels in about their overall shares."""
    totals = Counter(labels)
    seen: Counter[object] = Counter()
    places = []
    for label in labels:
        places.append((seen[label] + 0.5) / totals[label])
        seen[label] += 1
    return sorted(range(len(labels)), key=places.__getitem__)


def in_turns(rows: Sequence[Example]) -> list[Example]:
    """The rows with their labels taking turns, so that any first few cover the classes."""
    seen: Counter[str | None] = Counter()
    turns = []
    for row in rows:
        turns.append(seen[row.label])
        seen[row.label] += 1
    return [rows[index] for index in sorted(range(len(rows)), key=turns.__getitem__)]
