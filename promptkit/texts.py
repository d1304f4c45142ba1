"""Text in and out: files in the usual encodings, and values made safe to show."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO

from promptkit.errors import InputError
from promptkit.json_types import JsonValue

MAX_BYTES = 2 * 10**9
"""The size limit of a file that is read whole."""
_SAMPLE = 500_000
_ENCODINGS = ("utf-8", "utf-16", "windows-1252")
# Python refuses to convert an integer of more than 4,300 digits.
_JSON = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else digits)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # Bare, these would modify a line break.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)
_ESCAPES: dict[str, Callable[[str], str]] = {
    "plain": str,
    "terminal": lambda text: "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text),
    "markdown": lambda text: re.sub(r"[\\`*_\[\]<>|&#~$!]", r"\\\g<0>", " ".join(text.split())),
    "latex": lambda text: text.translate(_LATEX),
}
_SPECIAL_TOKEN = re.compile(
    r"<(?=[|｜]|/?(s|bos|eos|think|tool_\w+|(start|end)_of_\w+)>|</?SYS>>)"
    r"|\[(?=/?(INST|SYSTEM_PROMPT|THINK|TOOL_\w+|AVAILABLE_TOOLS|gMASK)\])"
)
"""The first character of what common chat templates take for a special token."""


def require_small(path: Path, unpacked: int | None = None) -> None:
    """Refuse a file that is too large to read whole. A gzipped one counts as its content."""
    size = path.stat().st_size if unpacked is None else unpacked
    if unpacked is None and _is_gzipped(path):
        # The size that gzip records wraps round at 4 GB, so the bytes are counted.
        with _open_bytes(path) as file:
            size = file.seek(MAX_BYTES + 1)
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds over {MAX_BYTES // 10**9} GB of data. Split it into smaller files."
        )


def read_text(path: Path, encoding: str | None = None) -> str:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    require_small(path)
    with open_text(path, encoding) as file:
        return file.read()


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """A text file, gzipped or not, with its line ends as they are and no byte-order mark."""
    try:
        encoding = encoding or _detect_encoding(path)
        with _open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding}: {error}. Name its encoding with --encoding."
        ) from error


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines of a file of any length. The size limit applies to each line."""
    with open_text(path, encoding) as file:
        for line in iter(partial(file.readline, MAX_BYTES + 1), ""):
            require_small(path, len(line))
            yield line


def parse_json(path: Path, text: str, first_line: int = 1) -> JsonValue:
    """Parse text from a user's file. A mistake is reported with its line in that file."""
    try:
        return _JSON.decode(text)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.") from error
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON: {error.msg}.") from error


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _open_bytes(path: Path) -> Iterator[gzip.GzipFile | IO[bytes]]:
    try:
        with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error


def _detect_encoding(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252. A file that looks like another code page is refused."""
    import chardet

    with _open_bytes(path) as file:  # Plain ASCII, however long, says nothing of the encoding.
        blocks = iter(partial(file.read, _SAMPLE), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        sample += file.read(_SAMPLE)
    guesses = chardet.detect_all(sample, ignore_threshold=True, max_bytes=2 * _SAMPLE)
    for guess in guesses:
        encoding = (guess["encoding"] or "utf-8").replace("ascii", "utf-8")
        # A few accents fit many code pages about equally, so a close runner-up will do.
        is_likely = guess["confidence"] >= guesses[0]["confidence"] / 2
        if is_likely and encoding.lower().startswith(_ENCODINGS):
            return encoding
    raise InputError(
        f"{path} is not UTF-8, UTF-16 or Windows-1252 text: it may be {guesses[0]['encoding']}. "
        "Save it as UTF-8, or name its encoding with --encoding."
    )


def as_line(value: Any, medium: str = "plain") -> str:
    """A value of a result as one line of text, escaped so that it cannot act as markup.

    `medium` is where it will be shown: plain, terminal, markdown or latex.
    """
    show = partial(as_line, medium=medium)
    if isinstance(value, Mapping):
        return "; ".join(
            show(key) + (f" ({show(part)})" if isinstance(part, Mapping) else f": {show(part)}")
            for key, part in value.items()
            if part is not None
        )
    if isinstance(value, list):
        return ", ".join(map(show, value))
    if isinstance(value, float):
        return f"{value:.4g}" if value == value else ""
    return _ESCAPES[medium]("" if value is None else str(value))


def to_csv_cell(text: str) -> str:
    """The text with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and text.strip("+-") else text


def from_csv_cell(text: str) -> str:
    """The text without the apostrophe that `to_csv_cell` added."""
    return text[1:] if text.startswith("'") and text.startswith(_FORMULA_STARTS, 1) else text


def encodable(text: str) -> str:
    """The text with ? for any lone surrogate, which JSON allows but tokenizers and UTF-8 don't."""
    return text.encode(errors="replace").decode()


def without_special_tokens(text: str) -> str:
    """The text with a zero-width space inside whatever a server would read as a special token."""
    return _SPECIAL_TOKEN.sub("\\g<0>\u200b", text)
