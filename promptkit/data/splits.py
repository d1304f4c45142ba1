"""Seeded draws. They use Python's generator, so the rows never depend on a library's version."""

import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import TypeVar

from promptkit.prompts.example import Example

T = TypeVar("T")


def text_key(text: str) -> str:
    """The same key for texts that differ only in case or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def shuffled(items: Sequence[T], seed: int, purpose: str) -> list[T]:
    """The items in a seeded order. `purpose` keeps the draws under one seed independent."""
    generator = random.Random(f"{purpose}:{seed}")
    return sorted(items, key=lambda _: generator.random())


def sample(items: Sequence[T], size: int | None, seed: int, purpose: str) -> list[T]:
    """At most `size` items, in their original order."""
    if size is None or size >= len(items):
        return list(items)
    return [items[index] for index in sorted(shuffled(range(len(items)), seed, purpose)[:size])]


def sample_groups(groups: Sequence[Hashable], size: int, seed: int, purpose: str) -> list[int]:
    """The indices of at most `size` items, in order, given each item's group.

    A group is taken whole or not at all, unless every one is larger than `size`.
    """
    indices: dict[Hashable, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        indices[group].append(index)
    order = shuffled(list(indices.values()), seed, purpose)
    taken: list[int] = []
    for members in order:
        if len(taken) + len(members) <= size:
            taken += members
    return sorted(taken or order[0][:size]) if order else []


def k_shot(rows: Sequence[Example], k: int | None, seed: int) -> list[int]:
    """Indices of up to `k` rows of each label. A smaller `k` draws a subset of a larger one.

    A row with several labels is drawn while any of them is short of `k`.
    """
    order = [n for n in shuffled(range(len(rows)), seed, "k-shot") if rows[n].label is not None]
    drawn, counts = [], Counter[str | None]()
    for index in order:
        labels = rows[index].labels or [rows[index].label]
        if k is None or min(counts[label] for label in labels) < k:
            drawn.append(index)
            counts.update(labels)
    return drawn


def in_total(rows: Sequence[Example], total: int, seed: int, labels: Sequence[str]) -> list[int]:
    """Indices of `total` rows, shared evenly among `labels`, with any remainder to the earlier.

    A class that runs out leaves its share to the others. With no labels named, rows are just drawn.
    """
    drawn = k_shot(rows, None, seed)
    if not labels:
        return drawn[:total]
    ids = [labels.index(rows[index].label or "") for index in drawn]
    chosen = {index for *_, index in sorted(zip(_turns(ids), ids, drawn, strict=True))[:total]}
    return [index for index in drawn if index in chosen]


def spread(labels: Sequence[Hashable]) -> list[int]:
    """An order in which every stretch holds the labels in about their overall shares."""
    totals = Counter(labels)
    ranks = [(n + 0.5) / totals[label] for n, label in zip(_turns(labels), labels, strict=True)]
    return sorted(range(len(labels)), key=ranks.__getitem__)


def in_turns(rows: Sequence[Example]) -> list[Example]:
    """The rows with their labels taking turns, so that any first few cover the classes."""
    turns = _turns(row.label for row in rows)
    return [rows[index] for index in sorted(range(len(rows)), key=turns.__getitem__)]


def _turns(labels: Iterable[Hashable]) -> list[int]:
    """For each label, how many times it has come before."""
    counters: dict[Hashable, Iterator[int]] = defaultdict(count)
    return [next(counters[label]) for label in labels]
