"""One row of data."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from promptkit.errors import InputError, closest, listed
from promptkit.json_types import JsonValue

Cell = JsonValue | Decimal | date | time | timedelta
Label = str | int | float
"""A label as the user's code spells it. Inside promptkit, a label is its name as a string."""
POSITIONAL_FIELDS = ("text_a", "text_b")
ID_COLUMNS = ("id", "idx", "index")


def cell_text(value: Any) -> str:
    # Pasted text has no-break spaces, and fixed-width exports NULs. Both tokenize as noise.
    text = "" if value is None else str(value).replace("\xa0", " ").replace("\0", "").strip()
    return unicodedata.normalize("NFC", text)  # A Mac may write é as two characters.


def folded(name: str) -> str:
    """A column's or label's name, to compare regardless of case, underscores and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


@dataclass(frozen=True)
class Example:
    """One row of data, as a PVP's `get_parts` receives it and its `encode` takes it.

    Args:
        meta: Every column of the row but its label.
        text_columns: The columns that hold its text. The first two are `text_a` and `text_b`.
        label: Its label's name, if it has one.
        value: A regression target. `label` is then the nearer end of the range.
        labels: Its labels, in a task that allows several or none. `label` is then their names,
            joined.
        place: Its place among the rows that were read, counting from 1.

    Example:
        >>> Example({"premise": "It pours.", "claim": "It rains."}, ("premise", "claim")).text_b
        'It rains.'
    """

    meta: Mapping[str, Any]
    text_columns: tuple[str, ...]
    label: str | None = None
    value: float | None = None
    labels: tuple[str, ...] | None = None
    place: int = field(default=0, compare=False, repr=False)

    @property
    def id(self) -> JsonValue:
        """The value in the row's id column, or its `place` if there is no such column."""
        return next((self.meta[key] for key in self.meta if folded(key) in ID_COLUMNS), self.place)

    @property
    def texts(self) -> list[str]:
        return [self.field(name) for name in self.text_columns]

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.texts))

    @property
    def text_a(self) -> str:
        return self.field(self.text_columns[0])

    @property
    def text_b(self) -> str | None:
        return self.field(self.text_columns[1]) if len(self.text_columns) > 1 else None

    def field(self, name: str) -> str:
        if name in self.meta:
            return cell_text(self.meta[name])
        for column, value in self.meta.items():
            if folded(column) == folded(name):
                return cell_text(value)
        for alias, column in zip(POSITIONAL_FIELDS, self.text_columns, strict=False):
            if name == alias != column:
                return self.field(column)
        suggestion = closest(name, self.meta) or next(iter(self.text_columns), None)
        fix = f"Try {{{suggestion}}}." if suggestion in self.meta else "Use one of those."
        raise MissingField(
            f"The template needs {{{name}}}, but the data has {listed(self.meta)}. {fix}"
        )

    def unlabelled(self) -> "Example":
        return replace(self, label=None, value=None, labels=None)


class MissingField(InputError):
    """A template names a column that the row lacks."""
