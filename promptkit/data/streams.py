"""The rows of a corpus, one at a time, however large it is."""

import csv
import gzip
import hashlib
import json
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from promptkit.data import formats, header
from promptkit.data.tables import SUFFIXES, Layout, read_table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import cell_text

WHOLE_BYTES = 5_000_000
"""A smaller file is read whole, as every other command reads it."""

_SAMPLE_BYTES = 500_000
_HEADER_ROWS = 50

Row = dict[str, Any]


def corpus_files(source: str | Path) -> list[Path]:
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    inside = sorted(path.rglob("*")) if path.is_dir() else [path]
    if found := [file for file in inside if file.is_file() and _suffix(file) in SUFFIXES]:
        return found
    raise InputError(f"{path} is not, and does not hold, a file in {listed(SUFFIXES)}.")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stream_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """A .txt file has a text on each line. Line-based files may be gzipped."""
    try:
        yield from _rows(path, layout)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error


def _rows(path: Path, layout: Layout) -> Iterator[Row]:
    suffix, packed = _suffix(path), path.suffix.lower() == ".gz"
    if suffix == ".txt":
        with _opened(path, layout) as lines:
            yield from ({"text": line.strip()} for line in lines if line.strip())
    elif suffix == ".parquet" and not packed:
        yield from _parquet(path)
    elif not packed and (
        path.stat().st_size <= WHOLE_BYTES or suffix in (".json", ".xlsx", ".xlsm")
    ):
        yield from read_table(path, layout).rows
    elif suffix in (".csv", ".tsv"):
        yield from _delimited(path, layout)
    else:
        yield from _json_lines(path, layout)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _opened(path: Path, layout: Layout) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        encoding = layout.encoding or formats.detect_encoding(path, file.read(_SAMPLE_BYTES))
    return opener(path, "rt", encoding=encoding, errors="replace", newline="")


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=1024):
            yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _json_lines(path: Path, layout: Layout) -> Iterator[Row]:
    with _opened(path, layout) as lines:
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise InputError(f"{path}, line {number}: not a JSON object.")
            if header.filled(list(row.values())):
                yield row


def _delimited(path: Path, layout: Layout) -> Iterator[Row]:
    with _opened(path, layout) as file:
        delimiter, quoted = formats.dialect_of(path, file.read(_SAMPLE_BYTES))
        file.seek(0)
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        rows = (
            row
            for row in formats.numbered_cells(path, file, delimiter, quoting)
            if header.filled(row[1])
        )
        first = list(islice(rows, _HEADER_ROWS))
        if not first:
            return
        named = header.named_header(first, layout.expected)
        at = header.first_full_row(first) if named is None else named
        names = [cell_text(name) for name in first[at][1]]
        for number, cells in chain(first[at + 1 :], rows):
            if header.filled(cells[len(names) :]):
                raise InputError(f"{path}, line {number}: more cells than the header has.")
            yield dict(zip(names, cells, strict=False))
