"""Which cells of a label column are labels that the user gave."""

from promptkit.data import guesses
from promptkit.data.files.tables import Table
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.prompts.labels import LabelSet, labels_in

SHEET_ERRORS = frozenset(
    ("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
)


def only_users_labels(table: Table, column: str, labels: LabelSet | None = None) -> Table:
    """The table with our guesses and a spreadsheet's errors blanked in its label `column`."""
    _refuse_spans(table, column)
    if errors := _error_rows(table, column, labels):
        warn(
            f"{table.source}: {len(errors)} labels are errors such as "
            f"{table.rows[errors[0]][column]}, and count as blank "
            f"({table.unit} {listed(table.numbers[n] for n in errors)})."
        )
    table = table.blanked(column, errors)
    added = guesses.added_columns(table)
    if not added:
        return table
    if column in added:
        warn(f"{table.source}: {column} holds a model's output, not labels of yours.")
        return table
    guessed, corrected = guesses.guessed_and_corrected_rows(table, column, labels)
    table = table.blanked(column, guessed)
    labelled_count = sum(bool(labels_in(row[column])) for row in table.rows)
    if guessed or corrected:
        warn(
            f"{table.source}: {labelled_count} labels are yours, {len(corrected)} of them "
            f"corrections. {len(guessed)} rows still hold our guess and count as unlabelled; to "
            f"confirm one, set its {guesses.SOURCE} to {guesses.GIVEN}."
        )
    return table


def rows_to_fill(table: Table, column: str, labels: LabelSet) -> set[int]:
    """The rows whose label cell is blank, an error or an earlier guess of ours."""
    blank = (n for n, row in enumerate(table.rows) if not labels_in(row[column]))
    guessed = guesses.guessed_and_corrected_rows(table, column, labels)[0]
    return {*blank, *_error_rows(table, column, labels), *guessed}


def _error_rows(table: Table, column: str, labels: LabelSet | None) -> list[int]:
    errors = SHEET_ERRORS.difference((labels or guesses.written_labels(table)).names)
    return [index for index, cell in enumerate(table.values(column)) if cell in errors]


def _refuse_spans(table: Table, column: str) -> None:
    for index, row in enumerate(table.rows):
        holds_object = str(row[column]).lstrip().startswith('{"')
        if holds_object or any(isinstance(entry, list | dict) for entry in labels_in(row[column])):
            raise InputError(
                f"{table.where(index)}: {column} holds objects, spans or scores, and not a class. "
                "For answers that are written, use promptkit optimize. Otherwise give each row one "
                "label, or name another column with --label-column."
            )


def rows_with_several_labels(table: Table, column: str, separator: str | None) -> list[int]:
    """The rows whose cell holds more than one label."""
    return [n for n, row in enumerate(table.rows) if labels_in(row[column], separator)[1:]]


def require_single_labels(table: Table, column: str, separator: str | None) -> None:
    if several := rows_with_several_labels(table, column, separator):
        first = listed(labels_in(table.rows[several[0]][column], separator))
        raise InputError(
            f"{table.source}: {len(several)} rows have several labels, such as {first} "
            f"({table.unit} {listed(table.numbers[n] for n in several)}). Several labels a row are "
            "not supported here: keep one. Only fit learns them, for predict and evaluate to use."
        )
