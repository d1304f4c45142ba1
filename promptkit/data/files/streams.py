"""The rows of a corpus, one at a time, however large it is."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from promptkit.data.files import formats
from promptkit.data.files.tables import SUFFIXES, Layout, Row, open_table
from promptkit.errors import InputError, listed

_BLOCK_ROWS = 1024


def corpus_files(source: str | Path) -> list[Path]:
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    if files := [file for file in paths if file.is_file() and formats.suffix_of(file) in SUFFIXES]:
        return files
    raise InputError(f"{path} is not, and does not hold, a file in {listed(SUFFIXES)}.")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stream_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """The file's rows, one at a time. A .txt file has a text on each line."""
    if formats.suffix_of(path) == ".txt":
        return (row for _, row in formats.line_records(path, layout.encoding))
    return (row for block in open_table(path, layout).blocks(_BLOCK_ROWS) for row in block.rows)
