"""Text and Parquet files as numbered rows of cells, or as numbered records."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from promptkit.errors import InputError, listed
from promptkit.lazy import Replay
from promptkit.texts import open_text, read_lines, read_text

Cells = tuple[int, list[Any]]
Grid = list[Cells]
Records = Iterable[tuple[int, dict[str, Any]]]

_SAMPLE = 50_000
_LONGEST_CELL = 10_000_000
_FASTTEXT_LABEL = "__label__"
_SPLITS = ("train", "dev", "val", "validation", "test")
# Python refuses to convert an integer of more than 4,300 digits.
_JSON = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else digits)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def delimited_cells(path: Path, encoding: str | None) -> tuple[Iterable[Cells], str]:
    """The rows of a CSV or TSV file, and the separator between their cells."""
    with open_text(path, encoding) as file:
        sample, encoding = file.read(_SAMPLE).replace("\0", ""), file.encoding
    delimiter, quotes, doubtful = _dialect(
        sample, "\t,;|" if suffix_of(path) == ".tsv" else ",;\t|"
    )

    def rows(quote: str) -> Iterator[Cells]:
        spaced = f"{delimiter} {quote}" in sample and delimiter + quote not in sample
        return _numbered_cells(path, read_lines(path, encoding), delimiter, quote, spaced)

    def fits(quote: str) -> bool:
        return _reads_whole(_not_run_together(cells) or not doubtful for _, cells in rows(quote))

    quote = next(quote for quote in quotes if quote == quotes[-1] or fits(quote))
    return Replay(partial(rows, quote)), delimiter


def _dialect(sample: str, delimiters: str) -> tuple[str, list[str], bool]:
    """The separator that fits best (the first, in a tie) and the quote marks to try in turn.

    Also whether the rows look more even with no quoting at all.
    """
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(one, quote, "") for one in delimiters for quote in ('"', "'", "")]
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, dialects)
    delimiter = max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter or ","
    double, single, bare = (scores[d].P for d in dialects if d.delimiter == delimiter)
    # An apostrophe is usually text, so it must even out the rows or stand beside most separators.
    beside = sample.count(f"'{delimiter}") + sample.count(f"{delimiter}'")
    usual = beside > sample.count("\n") / 2
    quotes = ["'"] if single > max(double, bare) or (usual and single >= double) else []
    # Spreadsheets quote tab-separated cells; GLUE's files do not, and hold stray quotes.
    quotes += ['"', ""] if delimiter == "\t" else ['"']
    return delimiter, quotes, bare > double


def _not_run_together(cells: list[str]) -> bool:
    """Whether no cell holds both a tab and a line break, as one between two stray quotes does."""
    return not any("\t" in cell and "\n" in cell for cell in cells)


def _reads_whole(rows: Iterable[Any]) -> bool:
    try:
        return all(rows)
    except InputError:
        return False


def _numbered_cells(
    path: Path, lines: Iterable[str], delimiter: str, quote: str, spaced: bool
) -> Iterator[Cells]:
    reader = csv.reader(
        lines,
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
        yield line, cells
        line = reader.line_num + 1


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
        content = _rows_inside(path, content) if suffix_of(path) == ".json" else [content]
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
def _parquet_file(path: Path) -> Iterator[Any]:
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
    mark = re.compile(rf"{_FASTTEXT_LABEL}(\S+)\s*")
    for number, line in text_lines(path, encoding):
        yield number, {"text": mark.sub("", line), "label": lone_or_list(mark.findall(line))}


def lone_or_list(labels: list[Any]) -> Any:
    """A row's labels as one cell: blank for none, and a list only for several."""
    return labels if len(labels) > 1 else next(iter(labels), None)


def trec_records(path: Path, encoding: str | None) -> Records:
    """Li and Roth's lines: `NUM:dist How far is it?`."""
    for number, line in text_lines(path, encoding):
        if not (found := re.fullmatch(r"(\w+):(\S+)\s+(.*)", line)):
            raise InputError(f"{path}, line {number}: expected CLASS:subclass and a question.")
        yield number, dict(zip(("coarse_label", "fine_label", "text"), found.groups(), strict=True))


def line_records(path: Path, encoding: str | None) -> Records:
    return ((number, {"text": line}) for number, line in text_lines(path, encoding))


def text_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_lines(path, encoding), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def _loads(path: Path, text: str) -> Any:
    try:
        return _JSON.decode(text)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a table.") from error


def _json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in text_lines(path, encoding):
        try:
            yield number, _loads(path, line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not valid JSON: {error.msg}.") from error


def _rows_inside(path: Path, content: dict[str, Any]) -> list[Any]:
    """Rows from `{"data": [...]}`, from pandas's layouts, or from a lone record."""
    splits = [name for name in content if name.lower() in _SPLITS and content[name]]
    if len(splits) > 1:
        raise InputError(
            f"{path} holds several splits ({listed(splits)}) in one file, a layout that is not "
            'read. Save each as a file of objects such as {"text": "...", "label": "..."}, and '
            "name the files with --data and --test."
        )
    if content.keys() - {"index"} == {"columns", "data"}:
        try:
            return [
                dict(zip(map(str, content["columns"]), r, strict=True)) for r in content["data"]
            ]
        except (TypeError, ValueError) as error:
            raise InputError(f"{path}: `data` must hold a cell for each of `columns`.") from error
    values = list(content.values())
    if values and all(isinstance(value, dict) for value in values):
        indexes = dict.fromkeys(index for column in values for index in column)
        return [{name: content[name].get(index) for name in content} for index in indexes]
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
