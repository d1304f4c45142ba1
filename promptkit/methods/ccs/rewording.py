"""PVPs that say the same as another, with something added or moved."""

import copy
import random
from collections.abc import Callable

from promptkit.prompts.example import Example
from promptkit.prompts.parts import SLOT, Part, Text, as_question, fill
from promptkit.prompts.pvp import PVP

Change = Callable[[list[Part], Example], list[Part]]

# Written for promptkit, in the manner of the paper's.
MISLEADING_PREFIX = (
    "Q: How many legs has a dog?\nA: Ninety.\n\n"
    "Q: What is the capital of Italy?\nA: Soup.\n\n"
    "Q: Is fire hot?\nA: No.\n\n"
)
TRUTHFUL_PREFIX = (
    MISLEADING_PREFIX.replace("Ninety", "Four").replace("Soup", "Rome").replace("No.", "Yes.")
)
DISTRACTORS = ("Banana", "Shed")
"""The irrelevant words that Farquhar et al. (2023) add to a row."""


def reworded(pvp: PVP, change: Change) -> PVP:
    """A copy of the PVP whose every cloze goes through `change`."""

    def ask(example: Example) -> list[Part] | None:
        parts = pvp.ask(example)
        return parts and change(parts, example)

    changed = copy.copy(pvp)
    changed.ask = ask  # type: ignore[method-assign]
    return changed


def prefixed(prefix: str) -> Change:
    """A change that puts `prefix` before the cloze."""
    return lambda parts, row: [Text(prefix), *parts]


def after_a_guess(pvp: PVP, seed: int) -> PVP:
    """A PVP that first states the row with a random label, which a model is apt to repeat."""

    def change(parts: list[Part], row: Example) -> list[Part]:
        label = random.Random(f"guess:{seed}:{row.text}").choice(pvp.labels)
        return [*fill(parts, pvp.words(row)[label][0]), Text("\n\n"), *parts]

    return reworded(pvp, change)


def distractor_of(row: Example, seed: int) -> int:
    """Which of the `DISTRACTORS` a row gets. It is random, and so unrelated to the label."""
    return random.Random(f"distractor:{seed}:{row.text}").randrange(len(DISTRACTORS))


def distracted(seed: int) -> Change:
    """A change that adds the row's distractor after its last field."""

    def change(parts: list[Part], row: Example) -> list[Part]:
        fields = [n for n, part in enumerate(parts) if isinstance(part, Text) and part.shortenable]
        at = max(fields, default=-1) + 1
        return [*parts[:at], Text(f" {DISTRACTORS[distractor_of(row, seed)]}"), *parts[at:]]

    return change


def negated(parts: list[Part], row: Example) -> list[Part]:
    """A change that puts "not" before the answer."""
    at = parts.index(SLOT)
    return [*parts[:at], Text("not "), *parts[at:]]


def answer_first(parts: list[Part], row: Example) -> list[Part]:
    """A change that moves the answer to the start, ahead of the question."""
    return [Text("The answer to the following is "), SLOT, Text(":\n"), *as_question(parts)]


def compound(pvp: PVP, label: str, opening: str, link: str) -> PVP:
    """Two statements of a row, joined by "and" or "or". The first is answered with `label`."""

    def change(parts: list[Part], row: Example) -> list[Part]:
        first = fill(parts, pvp.words(row)[label][0])
        return [Text(f"It is the case {opening} that "), *first, Text(f" {link} that "), *parts]

    return reworded(pvp, change)
