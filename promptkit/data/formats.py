"""Each file format to numbered rows of cells, or to numbered records."""

import csv
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.lazy import Replay
from promptkit.texts import open_text, read_text, require_small

Cells = tuple[int, list[Any]]
Grid = list[Cells]
Records = Iterable[tuple[int, dict[str, Any]]]

_SAMPLE = 50_000
_LONGEST_CELL = 10_000_000


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def delimited_cells(path: Path, encoding: str | None, split: bool = True) -> Iterable[Cells]:
    """Unless `split`, each row is one cell."""
    import clevercsv

    with open_text(path, encoding) as file:
        sample, encoding = file.read(_SAMPLE).replace("\0", ""), file.encoding
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    delimiter = (dialect and dialect.delimiter) or ("\t" if ".tsv" in path.name.lower() else ",")
    delimiter = delimiter if split else "\x1f"

    def rows(quoted: bool) -> Iterator[Cells]:
        spaced = quoted and f'{delimiter} "' in sample and f'{delimiter}"' not in sample
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        with open_text(path, encoding) as lines:
            yield from _numbered_cells(path, lines, delimiter, quoting, spaced)

    # Spreadsheets quote tab-separated cells; GLUE's files do not, and hold stray quotes.
    quotes = '"' not in sample or bool(dialect and dialect.quotechar == '"')
    return Replay(partial(rows, delimiter != "\t" or (quotes and _reads_whole(rows(True)))))


def _reads_whole(rows: Iterable[Any]) -> bool:
    try:
        return all(rows)
    except InputError:
        return False


def _numbered_cells(
    path: Path, lines: Iterable[str], delimiter: str, quoting: Any, spaced: bool
) -> Iterator[Cells]:
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    line = 1
    while True:
        # The limit is the whole process's, so it is raised only while a row is read.
        limit = csv.field_size_limit(_LONGEST_CELL)
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quoted cell does not close properly ({error}). "
                'Put the whole cell in quotes, and write "" for a quote inside it.'
            ) from error
        finally:
            csv.field_size_limit(limit)
        yield line, cells
        line = reader.line_num + 1


def workbook_grids(path: Path) -> dict[str, Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_small(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except InputError:
        raise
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


def json_records(path: Path, encoding: str | None) -> tuple[Records, str]:
    """The records of a JSON or JSON Lines file, and what their numbers count."""
    with open_text(path, encoding) as file:
        encoding = file.encoding  # Finding it may take a whole pass, so that is done once.
    lines = Replay(lambda: _objects(path, "line", _json_lines(path, encoding)))
    if suffix_of(path) != ".json" and _reads_whole(islice(lines, 1)):
        return lines, "line"
    text = read_text(path, encoding)
    try:
        content = _loads(path, text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and text.strip():
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON: {error.msg}."
            ) from error
        return lines, "line"
    if isinstance(content, dict):
        content = _rows_inside(content) if suffix_of(path) == ".json" else [content]
    if not isinstance(content, list):
        raise InputError(f"{path} must hold a list of objects, one for each row.")
    return list(_objects(path, "record", enumerate(content, 1))), "record"


def parquet_records(path: Path) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            batches = file.iter_batches(batch_size=1024)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def trec_records(path: Path, encoding: str | None) -> Records:
    """Li and Roth's lines: `NUM:dist How far is it?`."""
    for number, line in text_lines(path, encoding):
        if not (found := re.fullmatch(r"(\w+):(\S+)\s+(.*)", line)):
            raise InputError(f"{path}, line {number}: expected CLASS:subclass and a question.")
        yield number, dict(zip(("coarse_label", "fine_label", "text"), found.groups(), strict=True))


def text_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    with open_text(path, encoding) as file:
        yield from ((n, line.strip()) for n, line in enumerate(file, 1) if line.strip())


def _loads(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a table.") from error


def _json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in text_lines(path, encoding):
        try:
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


def _objects(path: Path, unit: str, numbered: Iterable[tuple[int, Any]]) -> Records:
    for number, record in numbered:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, {unit} {number}: expected an object such as {{"text": "..."}}.'
            )
        yield number, record
