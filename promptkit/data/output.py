"""Writing a table of predictions, in the format that the file's name asks for."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from promptkit.errors import InputError, listed
from promptkit.files import atomic
from promptkit.prompts.labels import as_number

Rows = Iterable[dict[str, Any]]
"""Not an iterator: a writer may make several passes."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_EXCEL_CELL, _EXCEL_ROWS = 32_767, 1_048_576


def check_output(path: Path, inputs: Sequence[Path]) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in {listed(_WRITERS)}.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is the input, which is never overwritten. Choose another name.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only. Choose another.")


def write_table(path: Path, rows: Rows) -> None:
    with atomic(path) as scratch:
        _WRITERS[path.suffix.lower()](scratch, rows)


def write_csv_stream(path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows(map(inert, row) for row in rows)


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def inert(value: Any) -> Any:
    """A spreadsheet runs a CSV cell that starts like a formula, unless an apostrophe leads."""
    risky = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if risky and as_number(value) is None else _flat(value)


def _delimited(delimiter: str) -> Callable[[Path, Rows], None]:
    def write(path: Path, rows: Rows) -> None:
        # Excel needs the byte-order mark to read UTF-8; plain ASCII is better off without.
        plain = all(str(cell).isascii() for row in rows for pair in row.items() for cell in pair)
        with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
            writer = csv.writer(file, delimiter=delimiter)
            writer.writerow(map(inert, next(iter(rows))))
            writer.writerows(map(inert, row.values()) for row in rows)

    return write


def _json(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows):
            file.write(
                (",\n" if number else "[\n") + json.dumps(row, ensure_ascii=False, default=str)
            )
        file.write("\n]\n")


def _json_lines(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)


def _parquet(path: Path, rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    rows = list(rows)  # A column's type depends on all its cells.

    def column(name: str) -> Any:
        values = [row[name] for row in rows]
        try:
            return pyarrow.array(values)
        except pyarrow.ArrowException:  # A sheet's column may mix numbers and text.
            return pyarrow.array([None if value is None else str(value) for value in values])

    pyarrow.parquet.write_table(pyarrow.table({name: column(name) for name in rows[0]}), path)


def _xlsx(path: Path, rows: Rows) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if not isinstance(value := _flat(value), str):
            return value
        if len(value) > _EXCEL_CELL:
            raise InputError(f"A text is over Excel's {_EXCEL_CELL:,} characters. Write a .csv.")
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type = "s"  # openpyxl would take a leading = for a formula.
        return text

    sheet.append([cell(name) for name in next(iter(rows))])
    for number, row in enumerate(rows, 2):
        if number > _EXCEL_ROWS:
            raise InputError(f"A sheet holds at most {_EXCEL_ROWS:,} rows. Write a .csv.")
        sheet.append([cell(value) for value in row.values()])
    book.save(path)


_WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".json": _json,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
