"""Tasks whose rows carry their own candidates, as COPA's do."""

from collections.abc import Sequence
from dataclasses import replace

from promptkit.data.splits import shuffled
from promptkit.errors import InputError
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.template import field_names


def choice_columns(pvps: Sequence[PVP]) -> dict[str, str]:
    """The column that holds each label's candidate."""
    for pvp in pvps:
        named = {label: field_names(words[0]) for label, words in pvp.label_words.items()}
        if all(len(fields) == 1 for fields in named.values()):
            return {label: fields[0] for label, fields in named.items()}
    raise InputError(
        "--shuffle-choices needs label words that are columns, such as {choice1} and {choice2}."
    )


def shuffle_choices(rows: Sequence[Example], columns: dict[str, str], seed: int) -> list[Example]:
    result = []
    for index, row in enumerate(rows):
        moves = dict(zip(columns, shuffled(list(columns), seed, f"choices {index}"), strict=True))
        moved = {columns[new]: row.field(columns[old]) for old, new in moves.items()}
        result.append(replace(row, meta={**row.meta, **moved}, label=moves.get(row.label or "")))
    return result
