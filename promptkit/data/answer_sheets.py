"""Written answers in a sheet: our columns, and telling the user's answers from our guesses.

A filled sheet has the whole prediction in one column. An object's fields follow it, one a column,
up to `confidence`. The user may correct the answer column or a field.
"""

from copy import deepcopy
from dataclasses import replace

from promptkit.data import guesses
from promptkit.data.answer_tasks import parsed_cell
from promptkit.data.files.tables import Table
from promptkit.data.label_cells import SHEET_ERRORS
from promptkit.errors import InputError
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts.chat import as_text
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.labels import as_number


def field_cells(answer: JsonValue, prefix: str = "") -> JsonObject:
    """An object's values by their dotted paths. Any other answer has none."""
    cells: JsonObject = {}
    for key, value in answer.items() if isinstance(answer, dict) else ():
        is_nested = isinstance(value, dict)
        cells |= field_cells(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return cells


def our_columns(table: Table) -> list[str]:
    return [*guesses.added_columns(table), *_field_columns(table)]


def without_our_columns(table: Table) -> Table:
    ours = our_columns(table)
    return replace(table, columns=tuple(name for name in table.columns if name not in ours))


def users_answers(table: Table, column: str) -> list[JsonValue]:
    """Each row's answer as the user gave or corrected it, and None where it is still our guess."""
    cells = (row[column] for row in table.rows)
    answers = [None if cell_text(cell) in SHEET_ERRORS else parsed_cell(cell) for cell in cells]
    prediction, source = (
        guesses.added_column(table, name) for name in (guesses.PREDICTION, guesses.SOURCE)
    )
    if not (prediction or source):
        return answers
    fields = _field_columns(table)
    for index, row in enumerate(table.rows):
        is_given = source and folded(cell_text(row[source])) == guesses.GIVEN
        if not prediction and not is_given and answers[index] is not None:
            raise InputError(
                f"{table.source} has lost its {guesses.PREDICTION} column, so your corrections "
                f"cannot be told from our guesses. Put it back, or set {guesses.SOURCE} to "
                f"{guesses.GIVEN} where the answer is yours and blank the other answers."
            )
        guess = parsed_cell(row[prediction]) if prediction else None
        guessed_fields = field_cells(guess)
        retyped = {
            path: parsed_cell(row[name])
            for name, path in fields.items()
            if not is_same(row[name], guessed_fields.get(path))
        }
        if retyped:
            answers[index] = _with_fields(answers[index] or guess, retyped)
        elif not is_given and is_same(answers[index], guess):
            answers[index] = None
    return answers


def is_same(cell: JsonValue, written: JsonValue) -> bool:
    """Whether a cell still holds what we wrote, though a spreadsheet may have retyped it."""
    first, second = (cell_text(as_text(parsed_cell(value))) for value in (cell, written))
    if {first.lower(), second.lower()} in ({"true"}, {"false"}):
        return True
    return first == second or as_number(first) == as_number(second) is not None


def _field_columns(table: Table) -> dict[str, str]:
    """Each column that we added for a field, with the field's path."""
    first, last = (
        guesses.added_column(table, name) for name in (guesses.PREDICTION, guesses.CONFIDENCE)
    )
    if not (first and last):
        return {}
    paths = {path for row in table.rows for path in field_cells(parsed_cell(row[first]))}
    between = table.columns[table.columns.index(first) + 1 : table.columns.index(last)]
    by_column = {n: n if n in paths else n.removesuffix(guesses.CLASH_SUFFIX) for n in between}
    return {name: path for name, path in by_column.items() if path in paths}


def _with_fields(answer: JsonValue, values: JsonObject) -> JsonObject:
    corrected = deepcopy(answer) if isinstance(answer, dict) else {}
    for path, value in values.items():
        *parents, key = path.split(".")
        holder = corrected
        for parent in parents:
            holder = holder.setdefault(parent, {})
        if isinstance(holder.get(key), bool) and value is not None:
            value = as_text(value).lower() == "true"
        holder[key] = value
        if value is None:
            del holder[key]
    return corrected
