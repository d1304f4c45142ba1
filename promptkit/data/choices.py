"""Tasks whose rows each list the candidates, as COPA's do."""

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
        fields_by_label = {label: field_names(words[0]) for label, words in pvp.label_words.items()}
        if all(len(fields) == 1 for fields in fields_by_label.values()):
            return {label: fields[0] for label, fields in fields_by_label.items()}
    raise InputError(
        "--shuffle-choices needs label words that are columns, such as {choice1} and {choice2}."
    )


def shuffle_choices(rows: Sequence[Example], columns: dict[str, str], seed: int) -> list[Example]:
    new_rows = []
    for index, row in enumerate(rows):
        moves = dict(zip(columns, shuffled(list(columns), seed, f"choices {index}"), strict=True))
        moved = {columns[new]: row.field(columns[old]) for old, new in moves.items()}
        new_rows.append(replace(row, meta={**row.meta, **moved}, label=moves.get(row.label or "")))
    return new_rows
