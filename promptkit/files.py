"""Writes that leave either the old content or the new, and the ledger that records them."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open

from promptkit.context import setting
from promptkit.errors import InputError
from promptkit.json_types import JsonObject

Paths = str | Path | Sequence[str | Path] | None

LEDGER_FILE = ".promptkit-written"


class Damaged(InputError):
    """A file that promptkit wrote is missing, cut short or no longer readable."""


class Ledger:
    """The files that a run wrote in its folder. It may replace those, and no others.

    The ledger's first line identifies the run. Each later line is a path within the folder.
    """

    def __init__(self, folder: Path, inputs: Iterable[str | Path] = ()) -> None:
        self.folder = folder.resolve()
        self.file = self.folder / LEDGER_FILE
        resolved = (Path(path).resolve() for path in inputs)
        # An input folder that contains the run's folder is left out, or nothing could be written.
        self.inputs = [path for path in resolved if not self.folder.is_relative_to(path)]

    def read(self) -> tuple[str | None, set[Path]]:
        """The run's fingerprint, None if the ledger is missing or damaged, and the run's files."""
        lines = self._read_lines()
        paths = {self.folder / name for name in lines[1:-1]}
        return lines[0] if lines[1:] and not lines[-1] else None, set(filter(self.holds, paths))

    def names(self) -> list[str]:
        """The name of each file that the run wrote, whether or not it is still there."""
        return self._read_lines()[1:-1]

    def _read_lines(self) -> list[str]:
        return self.file.read_text("utf-8", "replace").split("\n") if self.file.is_file() else []

    def holds(self, path: Path) -> bool:
        return path.is_file() and path.parent.resolve().is_relative_to(self.folder)

    def is_input(self, path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, self.inputs))

    def start(self, fingerprint: str, written: Iterable[Path]) -> None:
        write_text(self.file, f"{fingerprint}\n{self._as_lines(sorted(written))}")

    def require_ours(self, paths: Iterable[Path], written: set[Path]) -> None:
        for path in sorted(paths):
            if self.is_input(path):
                raise InputError(f"{path} is an input, which is never overwritten. Change --out.")
            if path not in written:
                raise InputError(
                    f"{path} has the name of a file that this run writes, but promptkit did not "
                    "write it. Move it, or change --out."
                )

    def claim(self, *paths: Path) -> None:
        """Record files that are about to be written."""
        located = {path.parent.resolve() / path.name for path in paths}
        existing = set(filter(os.path.lexists, located))
        written = self.read()[1] if existing else set()
        self.require_ours(existing, written)
        self.add(located - written)

    def add(self, paths: Iterable[Path]) -> None:
        """Append to the ledger, if there is one. Appending lets several processes share it."""
        if self.file.exists():
            with self.file.open("a", encoding="utf-8") as file:
                file.write(self._as_lines(paths))

    def _as_lines(self, paths: Iterable[Path]) -> str:
        return "".join(f"{path.relative_to(self.folder).as_posix()}\n" for path in paths)


_ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def recording(ledger: Ledger) -> AbstractContextManager[Ledger]:
    """Check and record every `atomic` write in the ledger's folder."""
    return setting(_ledger, ledger)


def ledger_of(folder: Path) -> Ledger | None:
    """The ledger that records writes in `folder`. Hidden folders are scratch, and have none."""
    ledger, folder = _ledger.get(), folder.resolve()
    if not ledger or not folder.is_relative_to(ledger.folder):
        return None
    return None if any(p[0] == "." for p in folder.relative_to(ledger.folder).parts) else ledger


def as_path(path: Paths) -> Path:
    if not isinstance(path, str | os.PathLike):
        advice = " Save the rows first, as with to_csv." if hasattr(path, "to_csv") else ""
        raise InputError(f"Give a file's or folder's path, not a {type(path).__name__}.{advice}")
    return Path(path)


def as_paths(data: Paths) -> list[Path]:
    if isinstance(data, str) or hasattr(data, "to_csv") or not isinstance(data, Iterable):
        return [] if data is None else [as_path(data)]
    return list(map(as_path, data))


def cache_folder(folder: str | Path | None = None) -> Path:
    """`folder`, or else PROMPTKIT_CACHE, or else promptkit's folder in the user's cache."""
    return Path(folder or os.environ.get("PROMPTKIT_CACHE") or user_cache_path("promptkit"))


def files_under(folder: Path) -> list[Path]:
    """The files in a folder, at any depth."""
    return [path for path in folder.rglob("*") if path.is_file()]


def remove_within(folder: Path, path: Path) -> None:
    """Remove a file, and those folders between it and `folder` that this leaves empty."""
    path.unlink(missing_ok=True)
    with suppress(OSError):
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path, writer: str = "") -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, and move it to `path` once it is whole.

    Processes that may write the same path at once must each pass a different `writer`.
    """
    scratch = path.with_name(f".{path.name}{writer}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.name.startswith(".") and (ledger := ledger_of(path.parent)):
            ledger.claim(path)
        remove(scratch)
        yield scratch
        scratch.replace(path)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"Cannot write {path}: {cause}. Finished work is kept.") from error
    finally:
        with suppress(NotADirectoryError):
            remove(scratch)


def require_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not (overwrite and path.is_file()):
        raise InputError(
            f"{path} exists. Choose another name, or pass --overwrite to replace a file."
        )


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, default=str) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, FileNotFoundError, NotADirectoryError) as error:
        raise Damaged(f"{path} is missing or damaged.") from error


def is_damaged(path: Path) -> bool:
    """Whether a JSON or safetensors file is missing or cut short. Other kinds always pass."""
    try:
        if path.suffix == ".json":
            read_json(path)
        elif path.suffix == ".safetensors":
            safe_open(path, "numpy")
    except (Damaged, SafetensorError, FileNotFoundError):
        return True
    return False


def read_versioned(path: Path, newest: int) -> JsonObject:
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise Damaged(f"{path} was not written by promptkit.")
    if version > newest:
        raise InputError(f"{path} has format {version}, newer than {newest}. Upgrade promptkit.")
    return content
