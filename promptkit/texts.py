"""Reading a text file, in any of the encodings that people save."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO

from promptkit.errors import InputError

MAX_BYTES = 2 * 10**9
"""Of a file that is read whole."""
_SAMPLE = 500_000


def require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**9} GB. Split it into smaller files.")


def read_text(path: Path, encoding: str | None = None) -> str:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    require_small(path, path.stat().st_size)
    with open_text(path, encoding) as file:
        return file.read()


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """A text file, gzipped or not, with its line ends as they are and no byte-order mark."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            encoding = encoding or _encoding_of(path, raw)
        with opener(path, "rt", encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding}: {error}. Name its encoding with --encoding."
        ) from error


def _encoding_of(path: Path, file: IO[bytes]) -> str:
    import charset_normalizer

    blocks = iter(partial(file.read, _SAMPLE), b"")
    data = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if b"\0" not in data:
        data += file.readline(_SAMPLE)  # A sample must not end inside a character.
    # Left to choose among all encodings, it takes Western text for Central European.
    best = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None:
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. "
            "Save it as UTF-8, or name its encoding with --encoding."
        )
    return best.encoding


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which tokenizers and UTF-8 reject."""
    return text.encode(errors="replace").decode()
