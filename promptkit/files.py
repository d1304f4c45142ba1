"""Writes that leave either the old content or the new, never a part."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from promptkit.errors import InputError

Paths = str | Path | Sequence[str | Path] | None


def as_paths(data: Paths) -> list[Path]:
    return [Path(data)] if isinstance(data, str | Path) else list(map(Path, data or ()))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path, writer: str = "") -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `path` once it is whole.

    Where several may write one path at once, each names itself as `writer`.
    """
    scratch = path.with_name(f".{path.name}{writer}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(scratch)
        yield scratch
        if path.is_dir():
            remove(path)
        scratch.replace(path)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"Cannot write {path}: {cause}. Finished work is kept.") from error
    finally:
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
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by promptkit.")
    if version > newest:
        raise InputError(f"{path} has format {version}, newer than {newest}. Upgrade promptkit.")
    return content
