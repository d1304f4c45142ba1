"""A task's labels: one order, and every way that a file may spell them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from promptkit.errors import InputError, closest, listed
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.pvp import PVP

MAX_LABELS = 1000


class FileId(int):
    """A label id as a task's original files number it, which may not be as the hub does."""


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def label_key(raw: Any) -> str:
    """The same key for `Positive` and `positive `, and for 1 and 1.0."""
    text = cell_text(raw)
    number = as_number(text)
    return str(int(number)) if number is not None and number.is_integer() else folded(text)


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
        return ids | {label_key(spelling): name for spelling, name in spellings.items()}

    def find(self, raw: Any) -> str | None:
        if isinstance(raw, FileId) and str(raw) in self.file_ids:
            return self.file_ids[str(raw)]
        return raw if raw in self.names else self._by_key.get(label_key(raw))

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
