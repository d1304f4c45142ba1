"""A task's labels: one order, and every way that a file may spell them."""

import ast
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from promptkit.errors import InputError, closest, listed
from promptkit.prompts.example import Cell, Label, cell_text, folded
from promptkit.prompts.pvp import PVP
from promptkit.texts import from_csv_cell

MAX_LABELS = 1000

_WHOLE_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0")
# Not [0, 5], which may be a class that stands for a range.
_PRINTED_LIST = re.compile(r"""\[\s*(["'{\[].*|\d+)?\s*\]""", re.DOTALL)


class FileId(int):
    """A label id as a task's original files number it, which may not be as the hub does."""


def as_number(text: str) -> float | None:
    """The finite number that `text` spells. Words such as nan and inf spell none."""
    try:
        return number if math.isfinite(number := float(text)) and "_" not in text else None
    except ValueError:
        return None


def label_key(cell: Cell) -> str:
    """The same key for `Positive` and `positive `, and for 1 and 1.0, but not for 1 and 01."""
    return folded(label_name(cell_text(cell)))


def label_name(text: str) -> str:
    """The label as written, less the .0 that pandas adds to integers in a column with blanks."""
    return text.removesuffix(".0") if _WHOLE_AS_FLOAT.fullmatch(text) else text


def labels_in(cell: Cell, separator: str | None = None) -> list[Cell]:
    """A label cell's entries. Annotation tools write a list, even for one label or none."""
    cell = _parse_printed_list(cell)
    if separator and isinstance(cell, str):
        cell = cell.split(separator)
    return [entry for entry in (cell if isinstance(cell, list) else [cell]) if cell_text(entry)]


def is_list(cell: Cell) -> bool:
    """Whether a label cell holds a list. An empty one can then mean that no label applies."""
    return isinstance(_parse_printed_list(cell), list)


def _parse_printed_list(cell: Cell) -> Cell:
    if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell.strip()):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(cell.strip())
    return cell


def label_texts(cell: Cell, separator: str | None = None) -> list[str]:
    return [from_csv_cell(cell_text(entry)) for entry in labels_in(cell, separator)]


def label_text(cell: Cell) -> str:
    """The label that a cell holds, or "" if it holds none."""
    return ", ".join(label_texts(cell))


@dataclass(frozen=True)
class LabelSet:
    names: tuple[str, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)
    file_ids: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        # Beside names such as 1 to 5, a position would be ambiguous.
        numeric = any(as_number(name) is not None for name in self.names)
        ids = {} if numeric else {str(index): name for index, name in enumerate(self.names)}
        spellings = {**self.aliases, **{name: name for name in self.names}}
        # Models of 0.1.0 may have classes that are named like lists, such as ['food'].
        unwrapped = {label_key(label_text(name)): name for name in self.names if label_text(name)}
        return ids | unwrapped | {label_key(spelling): name for spelling, name in spellings.items()}

    def find(self, cell: Cell) -> str | None:
        if isinstance(cell, FileId) and str(cell) in self.file_ids:
            return self.file_ids[str(cell)]
        if isinstance(cell, str) and cell in self.names:
            return cell
        return self._by_key.get(key := label_key(cell)) or self._same_number(key)

    @cached_property
    def _by_number(self) -> dict[Decimal, list[str]]:
        names_by_number: dict[Decimal, list[str]] = {}
        for key, name in self._by_key.items():
            if as_number(key) is not None:
                names_by_number.setdefault(Decimal(key), []).append(name)
        return names_by_number

    def _same_number(self, key: str) -> str | None:
        """The one label that a spreadsheet may have turned into this number, as 01 into 1."""
        if as_number(key) is None:
            return None
        number = Decimal(key)
        # A spreadsheet makes 1.1 of 1.10, but never the reverse.
        is_padded = number != number.to_integral_value() and re.search(r"\.\d*0$", key)
        names = self._by_number.get(number, [])
        return names[0] if len(names) == 1 and not is_padded else None

    def unknown(self, cell: Cell) -> str:
        suggestion = closest(cell_text(cell), self.names)
        hint = f" Did you mean '{suggestion}'?" if suggestion else ""
        return f"the label '{cell_text(cell)}' is not one of {listed(self.names)}.{hint}"

    def bind(self, pvp: PVP) -> PVP:
        """The PVP with exactly these labels, in this order."""
        keys: dict[str, Label] = {}
        for label in pvp.declared_labels or self.names:
            name = self.find(label)
            if name is None:
                raise InputError(f"In the label words, {self.unknown(label)}")
            if keys.setdefault(name, label) != label:
                raise InputError(f"The label words name '{name}' twice: keep one entry for it.")
        for name in self.names:
            if name not in keys:
                raise InputError(f"The label '{name}' has no word. Add one, as in {name}=WORD.")
        if not pvp.declared_labels:
            return pvp.with_label_words({name: pvp.verbalize(name) for name in self.names})
        words = pvp.label_words
        return pvp.with_label_words({name: words[cell_text(keys[name])] for name in self.names})
