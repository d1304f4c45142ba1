"""Writing a table of predictions, in the format that the file's name asks for."""

import csv
import datetime
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path

from promptkit.data.files import workbooks
from promptkit.data.files.formats import Cell, Row
from promptkit.data.files.tables import Table
from promptkit.errors import InputError, listed
from promptkit.files import atomic
from promptkit.prompts.labels import as_number
from promptkit.texts import encodable, to_csv_cell

Rows = Iterable[Row]
"""The rows to write. A writer may make several passes, so this must not be an iterator."""

_EXCEL_CELL, _EXCEL_ROWS, _EXCEL_DIGITS = 32_767, 1_048_576, 15
_NUMBERS = int | float | Decimal | datetime.timedelta
_NUMBER_OR_DATE = re.compile(r"[-+.]?\d[-+.,:/%eE\d]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def copies_workbook(path: Path, table: Table) -> bool:
    """Whether the output is to be a copy of the workbook that the table was read from."""
    in_a_sheet = table.place is not None and table.place.sheet is not None
    return path.suffix.lower() in workbooks.SUFFIXES and in_a_sheet and table.has_header


def require_writable(path: Path, table: Table) -> None:
    if path.suffix.lower() not in _WRITERS and not copies_workbook(path, table):
        raise InputError(
            f"Cannot write {path}: its name must end in {listed(_WRITERS)}, or in .xlsm for a "
            "copy of a workbook."
        )
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only. Choose another.")


def require_room(path: Path, blocks: Iterable[Table]) -> None:
    """Refuse, before any scoring, rows that the format of `path` cannot hold."""
    count = 0
    for block in blocks if path.suffix.lower() in workbooks.SUFFIXES else ():
        if (count := count + len(block.rows)) >= _EXCEL_ROWS:
            raise InputError(f"A sheet holds at most {_EXCEL_ROWS:,} rows. Write a .csv.")
        for index, row in enumerate(block.rows):
            if any(len(_as_text(value)) > _EXCEL_CELL for value in row.values()):
                raise InputError(
                    f"{block.where(index)}: a cell is over Excel's limit of {_EXCEL_CELL:,} "
                    "characters. Write a .csv."
                )


def write_table(path: Path, rows: Rows) -> None:
    with atomic(path) as scratch:
        _WRITERS[path.suffix.lower()](scratch, rows)


def write_csv_stream(path: Path, names: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    with atomic(path) as scratch:
        _write_csv(scratch, chain([names], rows), ",", "utf-8")


def _write_csv(path: Path, rows: Iterable[Iterable[Cell]], delimiter: str, encoding: str) -> None:
    with path.open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file, delimiter=delimiter).writerows(map(csv_value, row) for row in rows)


def _flattened(value: Cell) -> Cell:
    return _as_json(value) if isinstance(value, dict | list) else value


def _as_text(value: Cell) -> str:
    return encodable(str(_flattened(value)))


def _as_json(value: Cell) -> str:
    # Half of a surrogate pair is written as its JSON escape.
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()


def csv_value(value: Cell) -> Cell:
    """The value as a CSV cell that a spreadsheet will not run."""
    if isinstance(value, str) and as_number(value) is None:
        return to_csv_cell(value)
    return _flattened(value)


def excel_value(value: Cell) -> Cell:
    """The value for a workbook's cell: text if Excel would alter it, as it does a 19-digit id."""
    if isinstance(value, datetime.date | datetime.time):
        fits_excel = not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900
        return value if fits_excel else value.isoformat()
    is_long = isinstance(value, int | Decimal) and sum(map(str.isdigit, str(value))) > _EXCEL_DIGITS
    if is_long or not isinstance(value, _NUMBERS | None):
        return _NOT_IN_XML.sub(" ", _as_text(value))
    return value


def looks_numeric(value: Cell) -> bool:
    """Whether it is text such as 01 or 1-2, which Excel would make a number or date if retyped."""
    return isinstance(value, str) and bool(_NUMBER_OR_DATE.fullmatch(value))


def _with_header(rows: Rows) -> Iterable[Iterable[Cell]]:
    return chain([next(iter(rows))], (row.values() for row in rows))


def _write_delimited(path: Path, rows: Rows, delimiter: str) -> None:
    # Excel needs the byte-order mark to read UTF-8; plain ASCII is better off without.
    is_ascii = all(str(cell).isascii() for cells in _with_header(rows) for cell in cells)
    _write_csv(path, _with_header(rows), delimiter, "utf-8" if is_ascii else "utf-8-sig")


def _write_json(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows):
            file.write((",\n" if number else "[\n") + _as_json(row))
        file.write("\n]\n")


def _write_json_lines(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_as_json(row) + "\n" for row in rows)


def _write_parquet(path: Path, rows: Rows) -> None:
    import pyarrow.parquet

    rows = list(rows)  # A column's type depends on all its cells.

    def column(name: str) -> pyarrow.Array:
        values = [row[name] for row in rows]
        try:
            typed = pyarrow.array(values)
            # Parquet lacks some of Arrow's types, such as an object with no keys.
            pyarrow.parquet.write_table(pyarrow.table({"": typed[:0]}), io.BytesIO())
            return typed
        except (pyarrow.ArrowException, OverflowError, UnicodeError):
            # The column mixes types, or has an integer over 64 bits or half a surrogate pair.
            return pyarrow.array([None if value is None else _as_text(value) for value in values])

    columns = {encodable(name): column(name) for name in rows[0]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path)


def _write_xlsx(path: Path, rows: Rows) -> None:
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    for values in _with_header(rows):
        cells = [WriteOnlyCell(sheet, excel_value(value)) for value in values]
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl would take a leading = for a formula.
            if looks_numeric(cell.value):
                cell.number_format = "@"
        sheet.append(cells)
    book.save(path)


_WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
