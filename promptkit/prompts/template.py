"""The template syntax: `{field|filter}`, `{mask}`, `{sep}` and doubled braces."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from promptkit.errors import InputError, listed, require_choice
from promptkit.prompts.example import Example
from promptkit.prompts.parts import BREAK, SLOT, Marker, Part, Text

MAX_TEMPLATE_LENGTH = 20_000


def strip_punct(text: str) -> str:
    return text.rstrip(string.punctuation + string.whitespace + "…。！？")


def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]


FILTERS: dict[str, Callable[[str], str]] = {
    "strip_punct": strip_punct,
    "lower_first": lower_first,
    "upper_first": lambda text: text[:1].upper() + text[1:],
    "lower": str.lower,
    "upper": str.upper,
    "drop_last": lambda text: text[:-1],
    # Changes no text: it exempts the field from truncation.
    "keep": lambda text: text,
}

_PIECE = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]|[^{}]+")
_MAP = re.compile(r"map\(([^=;]+=[^=;]*(?:;[^=;]+=[^=;]*)*)\)")


@dataclass(frozen=True)
class Field:
    name: str
    filters: tuple[str, ...] = ()

    def render(self, example: Example) -> Text:
        text, shortenable = example.field(self.name), "keep" not in self.filters
        for name in self.filters:
            if mapping := _MAP.fullmatch(name):
                text, shortenable = self._look_up(text, mapping[1]), False
            else:
                text = FILTERS[name](text)
        return Text(text, shortenable)

    def _look_up(self, text: str, entries: str) -> str:
        pairs = (entry.split("=") for entry in entries.split(";"))
        table = {key.strip().casefold(): value for key, value in pairs}
        if text.casefold() not in table:
            raise InputError(
                f"A row's {self.name} is '{text}', but the template maps only {listed(table)}."
            )
        return table[text.casefold()]


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@lru_cache(maxsize=4096)
def parse(template: str) -> tuple[Part | Field, ...]:
    if len(template) > MAX_TEMPLATE_LENGTH:
        raise InputError(f"A template may have at most {MAX_TEMPLATE_LENGTH:,} characters.")
    return tuple(_parse_piece(piece, template) for piece in _PIECE.findall(template))


def _parse_piece(piece: str, template: str) -> Part | Field:
    if piece in ("{{", "}}"):
        return Text(piece[0])
    if piece in ("{", "}"):
        raise InputError(
            f"The template '{template}' has an unmatched {piece}. Write {piece * 2} for a brace."
        )
    if not piece.startswith("{"):
        return Text(piece)
    name, *filters = (word.strip() for word in piece[1:-1].split("|"))
    if not name:
        raise InputError(f"The template '{template}' has empty braces. Name a column: {{text}}.")
    if name.lower() in ("mask", "sep"):
        if filters:
            raise InputError(f"{{{name}}} takes no filter; remove it from '{template}'.")
        return Marker(f"{{{name.lower()}}}")
    for filter_name in filters:
        if not _MAP.fullmatch(filter_name):
            require_choice("filter", filter_name, [*FILTERS, "map(a=x;b=y)"])
    return Field(name, tuple(filters))


def render(template: str, example: Example) -> list[Part]:
    return [part.render(example) if isinstance(part, Field) else part for part in parse(template)]


def field_names(template: str) -> list[str]:
    return list(dict.fromkeys(part.name for part in parse(template) if isinstance(part, Field)))


def check_pattern(template: str) -> None:
    slots = parse(template).count(SLOT)
    if slots == 0:
        other_marker = re.search(r"\[MASK\]|<mask>|_{3,}", template, re.IGNORECASE)
        fix = f"Write {{mask}} in place of {other_marker[0]}." if other_marker else "Add {mask}."
        raise InputError(
            f"The template '{template}' has no slot. {fix} Example: '{{text}} It was {{mask}}.'"
        )
    if slots > 1:
        raise InputError(
            f"The template '{template}' has {slots} slots. Keep one {{mask}}: "
            "it stretches to fit a label word of several tokens."
        )
    if not field_names(template):
        raise InputError(
            f"The template '{template}' uses no column, so all rows would score alike. "
            "Name one in braces: '{text} It was {mask}.'"
        )


def check_word(word: str) -> None:
    if SLOT in parse(word) or BREAK in parse(word):
        raise InputError(f"The label word '{word}' may not hold {{mask}} or {{sep}}.")
