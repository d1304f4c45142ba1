"""A copy of the user's table, with its blank answers filled and a column for each field."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from promptkit.data import answer_sheets, guesses
from promptkit.data.answer_files import read_rows
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.data.files.overwriting import require_no_loss
from promptkit.data.files.tables import Table
from promptkit.json_types import JsonObject
from promptkit.methods.shared import sheets
from promptkit.prompts.chat import as_text


@dataclass(frozen=True)
class Output:
    path: Path
    inputs: Iterable[str | Path]
    """The files and folders that it must leave alone."""
    check_share: float


def check_output(
    output: Output,
    table: Table,
    task: AnswerTask,
    columns: Sequence[str],
    rows: Sequence[AnswerRow],
) -> None:
    """Refuse to replace an earlier output that has an answer of the user's which `rows` lack."""
    given = {(row.text, as_text(row.answer)) for row in rows}

    def first_correction(earlier: Table) -> int | None:
        for index, row in enumerate(read_rows(earlier, task, columns)):
            if row.answer is not None and (row.text, as_text(row.answer)) not in given:
                return index
        return None

    sheets.check_format(output.path, [table])
    require_no_loss(output.path, output.inputs, first_correction)


def write_sheet(
    output: Output,
    table: Table,
    task: AnswerTask,
    rows: Sequence[AnswerRow],
    predictions: Sequence[JsonObject],
) -> None:
    stale = answer_sheets.our_columns(table)
    answer_column = table.find(task.answer_column) or task.answer_column
    taken = [name for name in (*table.columns, answer_column) if name not in stale]

    def new_column(name: str) -> str:
        taken.append(sheets.unused_name(name, replace(table, columns=tuple(taken)), ()))
        return taken[-1]

    ours = (guesses.PREDICTION, guesses.CONFIDENCE, guesses.CHECK, guesses.SOURCE)
    prediction_column, confidence_column, check_column, source_column = map(new_column, ours)
    fields = [answer_sheets.field_cells(prediction["answer"]) for prediction in predictions]
    paths = dict.fromkeys(path for cells in fields for path in cells if path.strip())
    field_columns = {path: new_column(path) for path in paths}
    confidences = [
        np.inf if row.answer is not None or p["confidence"] is None else p["confidence"]
        for row, p in zip(rows, predictions, strict=True)
    ]
    doubtful = sheets.least_confident(np.array(confidences), output.check_share)

    def new_cells(index: int) -> JsonObject:
        given, cell = rows[index].answer, table.rows[index].get(answer_column)
        answer, confidence = predictions[index]["answer"], predictions[index]["confidence"]
        source = guesses.UNANSWERED if answer is None else guesses.PREDICTED
        cells = {
            answer_column: answer if given is None else given,
            prediction_column: answer,
            **{column: fields[index].get(path) for path, column in field_columns.items()},
            confidence_column: confidence and round(confidence, 4),
            check_column: "yes" if doubtful[index] or answer is None else "",
            source_column: source if given is None else guesses.GIVEN,
        }
        if given is not None and answer_sheets.is_same(cell, given):
            del cells[answer_column]  # The user's cell stays just as it was typed.
        return cells

    def changes() -> Iterator[tuple[int, JsonObject, JsonObject]]:
        return ((table.numbers[n], row, new_cells(n)) for n, row in enumerate(table.rows))

    added = [answer_column] * (answer_column not in table.columns) + [prediction_column]
    added += [*field_columns.values(), confidence_column, check_column, source_column]
    sheets.write_changes(output.path, table, changes, added, stale)
