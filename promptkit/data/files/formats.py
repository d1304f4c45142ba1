"""Text and Parquet files as numbered rows of cells, or as numbered records."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.errors import InputError, listed
from promptkit.json_types import JsonValue
from promptkit.lazy import Replay
from promptkit.prompts.example import Cell, cell_text
from promptkit.texts import open_text, parse_json, read_lines, read_text

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

Grid = list[tuple[int, Sequence[Cell]]]
"""Rows of cells, each with its number in the file."""
GridRows = Iterable[tuple[int, Sequence[Cell]]]
Row = dict[str, Any]
"""A row's cells by column name. From JSON or Parquet, a cell may be nested to any depth."""
Records = Iterable[tuple[int, Row]]

_SAMPLE = 50_000
_LONGEST_CELL = 10_000_000
_FASTTEXT_LABEL = "__label__"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def delimited_cells(path: Path, encoding: str | None) -> tuple[GridRows, str]:
    """The non-blank rows of a CSV or TSV file, and the separator between their cells."""
    with open_text(path, encoding) as file:
        sample, encoding = file.read(_SAMPLE).replace("\0", ""), file.encoding
    delimiters = "\t,;|" if suffix_of(path) == ".tsv" else ",;\t|"
    delimiter, (double, single, bare) = _detect_delimiter(sample, delimiters)

    def rows(quote: str) -> GridRows:
        spaced = f"{delimiter} {quote}" in sample and delimiter + quote not in sample
        return Replay(lambda: _numbered_cells(path, encoding, delimiter, quote, spaced))

    def fits(quote: str) -> bool:
        # A cell with both a tab and a line break may be rows that two stray quotes have joined.
        joined = ("\t" in str(c) and "\n" in str(c) for _, cells in rows(quote) for c in cells)
        return _parses(rows(quote)) and not (bare > double and any(joined))

    # An apostrophe is usually text, so it must even out the rows or stand beside most separators.
    edge_count = sample.count(f"'{delimiter}") + sample.count(f"{delimiter}'")
    on_most_lines = edge_count > sample.count("\n") / 2
    if (single > max(double, bare) or (on_most_lines and single >= double)) and fits("'"):
        return rows("'"), delimiter
    # Spreadsheets quote tab-separated cells. GLUE's files do not, and hold stray quotes.
    return rows('"' if delimiter != "\t" or fits('"') else ""), delimiter


def _detect_delimiter(sample: str, delimiters: str) -> tuple[str, list[float]]:
    """The separator that fits best, and how even its rows are with double, single and no quotes."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(mark, quote, "") for mark in delimiters for quote in ('"', "'", "")]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter or ","
    return best, [scores[dialect].P for dialect in dialects if dialect.delimiter == best]


def _parses(rows: GridRows | Records) -> bool:
    try:
        return all(rows)
    except InputError:
        return False


def _numbered_cells(
    path: Path, encoding: str | None, delimiter: str, quote: str, spaced: bool
) -> GridRows:
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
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
            cause = (
                f"a cell is over the limit of {_LONGEST_CELL:,} characters. Cut it, or close "
                "its quotes if they were left open."
                if "field limit" in str(error)
                else f"a quoted cell does not close properly ({error}). "
                'Put the whole cell in quotes, and write "" for a quote inside it.'
            )
            raise InputError(f"{path}, line {line}: {cause}") from error
        finally:
            csv.field_size_limit(limit)
        if any(map(cell_text, cells)):
            yield line, cells
        line = reader.line_num + 1


def json_records(path: Path, encoding: str | None) -> tuple[Records, str]:
    """The records of a JSON or JSON Lines file, and their numbers' unit: line or record."""
    with open_text(path, encoding) as file:
        encoding = file.encoding  # Detecting it may take a whole pass, so that is done once.
    values = Replay(lambda: ((n, parse_json(path, t, n)) for n, t in text_lines(path, encoding)))
    lines = Replay(lambda: _objects(path, "line", values))
    if suffix_of(path) != ".json" and _parses(islice(lines, 1)):
        return lines, "line"
    text = read_text(path, encoding)
    try:
        content = parse_json(path, text)
    except InputError as error:
        if text.strip() and "Extra data" not in str(error):  # "Extra data" suggests JSON Lines.
            raise
        return lines, "line"
    if isinstance(content, dict):
        nested = [key for key, value in content.items() if isinstance(value, dict | list)]
        if nested and suffix_of(path) == ".json":
            raise InputError(
                f"{path} keeps its data under keys ({listed(nested)}), a layout that is not read. "
                'Save a list of objects such as {"text": "...", "label": "..."}, as pandas does '
                'with to_json(orient="records"), and give each split a separate file.'
            )
        content = [content]
    if not isinstance(content, list):
        raise InputError(f"{path} must hold a list of objects, one for each row.")
    return list(_objects(path, "record", enumerate(content, 1))), "record"


def parquet_records(path: Path) -> Records:
    with _parquet_file(path) as file:
        batches = file.iter_batches(batch_size=1024)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)


def parquet_size(path: Path) -> int:
    """The bytes that the file holds once it is decompressed."""
    with _parquet_file(path) as file:
        return sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))


@contextmanager
def _parquet_file(path: Path) -> Iterator["ParquetFile"]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def is_fasttext(path: Path, encoding: str | None) -> bool:
    lines = islice(text_lines(path, encoding), 100)
    return any(line.startswith(_FASTTEXT_LABEL) for _, line in lines)


def fasttext_records(path: Path, encoding: str | None) -> Records:
    """fastText's lines: `__label__food The soup was hot.`"""
    label_pattern = re.compile(rf"{_FASTTEXT_LABEL}(\S+)\s*")
    for number, line in text_lines(path, encoding):
        label = labels_as_cell(label_pattern.findall(line))
        yield number, {"text": label_pattern.sub("", line), "label": label}


def labels_as_cell(labels: list[str]) -> str | list[str] | None:
    """A row's labels as one cell: blank for none, and a list only for several."""
    return labels if len(labels) > 1 else next(iter(labels), None)


def trec_records(path: Path, encoding: str | None) -> Records:
    """The lines of Li and Roth's TREC files: `NUM:dist How far is it?`."""
    for number, line in text_lines(path, encoding):
        if not (match := re.fullmatch(r"(\w+):(\S+)\s+(.*)", line)):
            raise InputError(f"{path}, line {number}: expected CLASS:subclass and a question.")
        yield number, dict(zip(("coarse_label", "fine_label", "text"), match.groups(), strict=True))


def line_records(path: Path, encoding: str | None) -> Records:
    return ((number, {"text": line}) for number, line in text_lines(path, encoding))


def text_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_lines(path, encoding), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def _objects(path: Path, unit: str, numbered: Iterable[tuple[int, JsonValue]]) -> Records:
    for number, record in numbered:
        if not isinstance(record, dict):
            where = f"{path}, {unit} {number}"
            raise InputError(f'{where}: expected an object such as {{"text": "..."}}.')
        yield number, record
