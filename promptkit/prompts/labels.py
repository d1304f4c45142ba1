"""A task's labels: one order, and every way that a file may spell them."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from promptkit.errors import InputError, closest, listed
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.pvp import PVP, LabelWords, checked_label_words
from promptkit.prompts.template import escape
from promptkit.texts import from_csv_cell, read_text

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


def label_key(raw: Any) -> str:
    """The same key for `Positive` and `positive `, and for 1 and 1.0, but not for 1 and 01."""
    return folded(label_name(cell_text(raw)))


def label_name(text: str) -> str:
    """A class is named as the file writes it, but for the .0 that pandas adds beside blanks."""
    return text.removesuffix(".0") if _WHOLE_AS_FLOAT.fullmatch(text) else text


def labels_in(cell: Any, separator: str | None = None) -> list[Any]:
    """A label cell's entries. Annotation tools write a list, even for one label or none."""
    cell = _unprinted(cell)
    if separator and isinstance(cell, str):
        cell = cell.split(separator)
    return [one for one in (cell if isinstance(cell, list) else [cell]) if cell_text(one)]


def is_list(cell: Any) -> bool:
    """Whether a label cell holds a list. An empty one can then mean that no label applies."""
    return isinstance(_unprinted(cell), list)


def _unprinted(cell: Any) -> Any:
    if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell.strip()):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(cell.strip())
    return cell


def label_texts(cell: Any, separator: str | None = None) -> list[str]:
    """Each label that a cell holds."""
    return [from_csv_cell(cell_text(one)) for one in labels_in(cell, separator)]


def label_text(cell: Any) -> str:
    """The label that a cell holds, or "" if it holds none."""
    return ", ".join(label_texts(cell))


def words_by_label(text: str) -> LabelWords | None:
    """Each label's words, if `text` names a JSON file such as `{"good": ["great", "fine"]}`."""
    if "=" in text or not text.lower().endswith(".json"):
        return None
    content = read_text(Path(text))
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{text} is not valid JSON: {error}.") from error
    if not isinstance(found, dict) or any(isinstance(own, dict) for own in found.values()):
        return None
    lists = {label: own if isinstance(own, list) else [own] for label, own in found.items()}
    return checked_label_words(
        {label.strip(): [escape(cell_text(word)) for word in own] for label, own in lists.items()}
    )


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

    def find(self, raw: Any) -> str | None:
        if isinstance(raw, FileId) and str(raw) in self.file_ids:
            return self.file_ids[str(raw)]
        if raw in self.names:
            return raw
        return self._by_key.get(key := label_key(raw)) or self._same_number(key)

    @cached_property
    def _by_number(self) -> dict[Decimal, list[str]]:
        found: dict[Decimal, list[str]] = {}
        for key, name in self._by_key.items():
            if as_number(key) is not None:
                found.setdefault(Decimal(key), []).append(name)
        return found

    def _same_number(self, key: str) -> str | None:
        """The one label that a spreadsheet may have turned into this number, as 01 into 1."""
        if as_number(key) is None:
            return None
        number = Decimal(key)
        # A spreadsheet makes 1.1 of 1.10, but never the reverse.
        is_padded = number != number.to_integral_value() and re.search(r"\.\d*0$", key)
        names = self._by_number.get(number, [])
        return names[0] if len(names) == 1 and not is_padded else None

    def unknown(self, raw: Any) -> str:
        close = closest(cell_text(raw), self.names)
        hint = f" Did you mean '{close}'?" if close else ""
        return f"the label '{cell_text(raw)}' is not one of {listed(self.names)}.{hint}"

    def bind(self, pvp: PVP) -> PVP:
        """The PVP with exactly these labels, in this order."""
        own: dict[str, Any] = {}
        for label in pvp.own_labels or self.names:
            name = self.find(label)
            if name is None:
                raise InputError(f"In the label words, {self.unknown(label)}")
            if own.setdefault(name, label) != label:
                raise InputError(f"The label words name '{name}' twice: keep one entry for it.")
        for name in self.names:
            if name not in own:
                raise InputError(f"The label '{name}' has no word. Add one, as in {name}=WORD.")
        return pvp.with_label_words({name: pvp.words_for(own[name]) for name in self.names})
