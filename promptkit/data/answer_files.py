"""Reading files whose rows have written answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.data import answer_sheets
from promptkit.data.answer_tasks import AnswerRow, AnswerTask, Kind, parsed_cell
from promptkit.data.columns import guess_label_column, guess_text_columns, require_column
from promptkit.data.corpus import Data
from promptkit.data.files.tables import Layout, Table, read_table
from promptkit.data.sources import read_source
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts import chat
from promptkit.prompts.chat import ChatPrompt, as_text
from promptkit.prompts.example import ID_COLUMNS, folded

_ANSWER_NAMES = ("expected output", "expected", "output", "target", "completion")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")


@dataclass(frozen=True)
class AnswerData:
    task: AnswerTask
    tables: dict[str, Table]
    train: list[AnswerRow]
    test: list[AnswerRow]


def load_answer_data(
    data: Data,
    prompt: ChatPrompt | None,
    answer_column: str | None,
    schema: JsonObject | None,
    needs_answers: bool,
) -> AnswerData:
    """The task, and its rows that can be graded. Some metrics grade with no right answer."""
    names = [*(chat.placeholders(prompt) if prompt else ()), *data.text_columns]
    layout = Layout([*names, answer_column or "answer"], (), data.sheet, data.encoding)
    splits = read_source(data.source or "", layout, None)
    if not (train := splits.get("file") or splits.get("train")):
        raise InputError(f"{data.source} has no train file.")
    test = splits.get("test") or splits.get("dev")
    test = read_table(Path(data.test), layout) if data.test else test
    blank = read_table(Path(data.unlabeled), layout) if data.unlabeled else splits.get("unlabeled")
    given = {"train": train, "test": test, "unlabeled": blank}
    tables = {split: table for split, table in given.items() if table}

    path = answer_column or _guess_answer_column(train, names)
    if needs_answers and not path:
        raise InputError(
            f"No column of {train.source} looks like the answers ({listed(train.columns)}). Name "
            "it with --answer-column."
        )
    root = locate(train, path)[0] if path else None
    inputs = _input_columns(train, root, prompt, data.text_columns)
    answers = _answer_cells(train, path) if path else []
    kind = "json" if schema else _kind_of(answers)
    task = AnswerTask(inputs, path or "answer", kind, schema)
    train_rows = gradable(read_rows(train, task), bool(path))
    test_rows = gradable(read_rows(test, task), bool(path)) if test else []
    if test and not test_rows:
        raise InputError(f"No row of {test.source} has an answer in {task.answer_column}.")
    return AnswerData(task, tables, train_rows, test_rows)


def read_rows(table: Table, task: AnswerTask, columns: Sequence[str] = ()) -> list[AnswerRow]:
    """One for each of the table's rows. Its answers are the user's, and never our guesses.

    `columns` are the table's names for the task's input columns, where those differ.
    """
    names = zip(task.input_columns, columns or task.input_columns, strict=True)
    input_columns = {name: require_column(table, column) for name, column in names}
    id_column = next((name for name in table.columns if folded(name) in ID_COLUMNS), None)
    answers, rows = _answer_cells(table, task.answer_column), []
    for index, (cells, answer) in enumerate(zip(table.rows, answers, strict=True)):
        if task.kind == "json" and not isinstance(answer, dict | list | None):
            raise InputError(
                f"{table.where(index)}: the answer is not valid JSON, as the others are. Mend it, "
                "or leave it blank."
            )
        inputs = {name: as_text(cells[column]) for name, column in input_columns.items()}
        row_id = cells[id_column] if id_column else index + 1
        rows.append(AnswerRow(cells, inputs, answer, row_id, table.where(index)))
    return rows


def gradable(rows: Sequence[AnswerRow], needs_answers: bool) -> list[AnswerRow]:
    return [row for row in rows if row.text and (row.answer is not None or not needs_answers)]


def locate(table: Table, path: str) -> tuple[str, list[str]]:
    """The column that a dotted path starts in, and the keys that lead on from there."""
    name, *keys = [path] if table.find(path) else path.split(".")
    return require_column(table, name), keys


def _answer_cells(table: Table, path: str) -> list[JsonValue]:
    if column := table.find(path):
        return answer_sheets.users_answers(table, column)
    if not table.find(path.split(".")[0]):
        return [None] * len(table.rows)
    column, keys = locate(table, path)
    answers = [parsed_cell(row[column]) for row in table.rows]
    for key in keys:
        answers = [parsed_cell(a.get(key)) if isinstance(a, dict) else None for a in answers]
    return answers


def _guess_answer_column(table: Table, input_names: Sequence[str]) -> str | None:
    names = ["answer", *(name for name in _ANSWER_NAMES if name not in map(folded, input_names))]
    return table.find(*names) or guess_label_column(table, input_names)


def _input_columns(
    table: Table, answer_column: str | None, prompt: ChatPrompt | None, given: Sequence[str]
) -> list[str]:
    columns = chat.named_columns(prompt, table.columns) if prompt else []
    columns = list(dict.fromkeys([*columns, *(require_column(table, name) for name in given)]))
    if answer_column in columns:
        raise InputError(
            f"{answer_column} holds the answers, so the model must not be shown it. Take it out of "
            "the prompt, or name another with --answer-column."
        )
    if columns:
        return columns
    table = answer_sheets.without_our_columns(table)
    columns = list(guess_text_columns(table, answer_column))
    others = [name for name in table.columns if name not in (*columns, answer_column)]
    if unread := [name for name in others if folded(name) not in ID_COLUMNS]:
        warn(
            f"The model is shown {listed(columns)}, and not {listed(unread)}. To choose, use "
            "--text-columns, or {{column}} in the prompt."
        )
    return columns


def _kind_of(cells: Sequence[JsonValue]) -> Kind:
    answers = [cell for cell in cells if cell is not None]
    if 2 * sum(isinstance(answer, dict | list) for answer in answers) > len(answers):
        return "json"
    are_numbers = all(_PLAIN_NUMBER.fullmatch(as_text(answer).strip()) for answer in answers)
    return "number" if answers and are_numbers else "text"
