"""Each file format to numbered rows of cells, or to numbered records."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from promptkit.errors import InputError

Grid = list[tuple[int, list[Any]]]
Records = list[tuple[int, dict[str, Any]]]

_SAMPLE = 50_000
_LONGEST_CELL = 10_000_000


def read_text(path: Path, encoding: str | None = None) -> str:
    data = path.read_bytes()
    try:
        return data.decode(encoding or detect_encoding(path, data, whole=True)).removeprefix(
            "\ufeff"
        )
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {encoding}: {error}.") from error


def detect_encoding(path: Path, data: bytes, whole: bool = False) -> str:
    import charset_normalizer

    if not whole and b"\0" not in data:
        data = data.rpartition(b"\n")[0] or data  # A sample may end inside a character.
    # Left to choose among all encodings, it takes Western text for Central European.
    best = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None:
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. "
            "Save it as UTF-8, or name its encoding with --encoding."
        )
    return "utf-8-sig" if best.encoding == "utf_8" else best.encoding


def dialect_of(path: Path, text: str) -> tuple[str, bool]:
    """The separator, and whether cells may be quoted."""
    import clevercsv

    sample = text[:_SAMPLE].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    delimiter = (dialect and dialect.delimiter) or ("\t" if ".tsv" in path.name.lower() else ",")
    # Spreadsheets quote tab-separated cells; GLUE's files do not, and hold stray quotes.
    quotes = '"' not in sample or bool(dialect and dialect.quotechar == '"')
    return delimiter, delimiter != "\t" or quotes


def delimited_grid(path: Path, text: str) -> Grid:
    delimiter, quoted = dialect_of(path, text)
    try:
        return split_cells(path, text, delimiter, quoted)
    except InputError:
        if delimiter != "\t":
            raise
    return split_cells(path, text, delimiter, quoted=False)


def split_cells(path: Path, text: str, delimiter: str, quoted: bool = True) -> Grid:
    spaced = quoted and f'{delimiter} "' in text and f'{delimiter}"' not in text
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return list(numbered_cells(path, io.StringIO(text, newline=""), delimiter, quoting, spaced))


def numbered_cells(
    path: Path, lines: Iterable[str], delimiter: str, quoting: Any, spaced: bool = False
) -> Iterator[tuple[int, list[Any]]]:
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    line, limit = 1, csv.field_size_limit(_LONGEST_CELL)
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell does not close properly ({error}). "
            'Put the whole cell in quotes, and write "" for a quote inside it.'
        ) from error
    finally:
        csv.field_size_limit(limit)


def workbook_grids(path: Path) -> dict[str, Grid]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except Exception as error:  # A damaged archive fails in zipfile, the XML parser or openpyxl.
        raise InputError(f"{path} is not a readable Excel workbook: {error}.") from error
    try:
        grids = {}
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
            sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows.
            grids[sheet.title] = list(enumerate(map(list, sheet.iter_rows(values_only=True)), 1))
        return grids
    finally:
        book.close()


def json_records(path: Path, text: str) -> tuple[Records, str]:
    """The records of a JSON or JSON Lines file, and what their numbers count."""
    try:
        content = _loads(path, text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and text.strip():
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON: {error.msg}."
            ) from error
        return _objects(path, "line", _json_lines(path, text)), "line"
    if isinstance(content, dict):
        content = _rows_inside(content) if path.suffix.lower() == ".json" else [content]
    if not isinstance(content, list):
        raise InputError(f"{path} must hold a list of objects, one for each row.")
    return _objects(path, "record", enumerate(content, 1)), "record"


def parquet_records(path: Path) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        return list(enumerate(pyarrow.parquet.read_table(path).to_pylist(), 1))
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _loads(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a table.") from error


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    # Not splitlines(), which also breaks at separators that JSON allows inside a string.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                yield number, _loads(path, line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not valid JSON: {error.msg}.") from error


def _rows_inside(content: dict[str, Any]) -> list[Any]:
    """Rows from `{"data": [...]}`, from pandas's default layout, or from a lone record."""
    values = list(content.values())
    if values and all(isinstance(value, dict) for value in values):
        return [{name: content[name].get(index) for name in content} for index in values[0]]
    lists = [value for value in values if isinstance(value, list) and value]
    tables = [value for value in lists if isinstance(value[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if len(lists) == len(values) and len(set(map(len, lists))) == 1:
        return [dict(zip(content, row, strict=True)) for row in zip(*lists, strict=True)]
    return [content]


def _objects(path: Path, unit: str, numbered: Any) -> Records:
    records = list(numbered)
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, {unit} {number}: expected an object such as {{"text": "..."}}.'
            )
    return records
