"""What every kind of template renders to, and the only thing the encoder reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Text:
    text: str
    shortenable: bool = False
    """True for a field's text, false for the template's fixed words."""


class Marker(Enum):
    SLOT = "{mask}"
    BREAK = "{sep}"


SLOT, BREAK = Marker.SLOT, Marker.BREAK
Part = Text | Marker


def fill(parts: Sequence[Part], word: str) -> list[Part]:
    return [Text(word) if part is SLOT else part for part in parts]


def as_text(parts: Sequence[Part]) -> str:
    return "".join(part.text if isinstance(part, Text) else part.value for part in parts)


def as_question(parts: Sequence[Part]) -> list[Part]:
    """The cloze for a chat model: cut off at the slot or, if words follow, with ___ there."""
    slot = parts.index(SLOT)
    after_slot = as_text([part for part in parts[slot + 1 :] if part is not BREAK])
    return fill(parts, "___") if any(map(str.isalnum, after_slot)) else list(parts[:slot])
