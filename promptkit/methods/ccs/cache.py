"""What a model gave for each text, kept on disk so that a second analysis runs no model."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from promptkit import files
from promptkit.errors import InputError
from promptkit.feedback import progress
from promptkit.models import devices
from promptkit.models.weights import LanguageModel, checkpoint
from promptkit.runs.identity import digest

T = TypeVar("T")
Arrays = dict[str, np.ndarray]

# Raised when the same texts would give other arrays.
_VERSION = 1
_ROWS_ON_CPU, _ROWS_ON_GPU = 64, 256
DEFAULT_GB = 5.0
# The names that `Cache` gives its files. Nothing else in the folder is ever removed.
_ENTRIES = "/".join("[0-9a-f]" * digits for digits in (16, 2, 32)) + ".safetensors"


def _most_bytes() -> float:
    given = os.environ.get("PROMPTKIT_CACHE_GB") or DEFAULT_GB
    try:
        return float(given) * 1e9
    except ValueError:
        raise InputError(f"PROMPTKIT_CACHE_GB is '{given}'. Give a number of gigabytes.") from None


def _trim(folder: Path, most: float) -> None:
    """Remove the oldest entries until the rest fit in `most` bytes."""
    entries = []
    for path in folder.glob(_ENTRIES):
        with suppress(FileNotFoundError):  # Another process may be trimming too.
            entries.append((path.stat(), path))
    for facts, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        most -= facts.st_size
        if most < 0:
            path.unlink(missing_ok=True)


@dataclass
class Cache:
    """One model's arrays on disk, a file for each item. The folder's size is capped."""

    model: LanguageModel
    folder: Path | None = None
    """The cache of all models. With None, nothing is stored."""
    _unchecked_bytes: float = field(default=float("inf"), init=False)
    """Bytes written since the folder's size was last looked at."""

    @cached_property
    def _home(self) -> Path | None:
        if self.folder is None:
            return None
        model, revision = self.model, checkpoint.revision(self.model.name)
        precision = devices.arithmetic(model.options.dtype)
        if precision not in (model.options.dtype, "float32"):
            precision = f"auto {precision}"  # Autocast gives other states than cast weights do.
        chat = model.options.chat and model.encoder.frame
        settings = [_VERSION, revision, precision, chat, model.max_length]
        return self.folder / digest(settings)[:16]

    def each(
        self,
        purpose: Any,
        items: Sequence[T],
        compute: Callable[[list[T]], Sequence[Arrays]],
        keep: Callable[[Arrays], Arrays] = dict,
    ) -> list[Arrays]:
        """Arrays for each item, known by its `repr` and `purpose`. `keep` trims what is held."""
        found: list[Arrays] = []
        size = _ROWS_ON_CPU if devices.device().type == "cpu" else _ROWS_ON_GPU
        for start in progress(range(0, len(items), size), f"Reading {len(items):,} rows"):
            chunk = items[start : start + size]
            paths = [self._path(purpose, item) for item in chunk]
            stored = [_read(path) for path in paths]
            missing = [number for number, arrays in enumerate(stored) if not arrays]
            fresh = compute([chunk[number] for number in missing]) if missing else []
            for number, arrays in zip(missing, fresh, strict=True):
                stored[number] = {name: np.ascontiguousarray(a) for name, a in arrays.items()}
                if path := paths[number]:
                    self._write(path, stored[number])
            found += map(keep, stored)
        return found

    def one(self, purpose: Any, compute: Callable[[], Arrays]) -> Arrays:
        return self.each(purpose, [0], lambda _: [compute()])[0]

    def _write(self, path: Path, arrays: Arrays) -> None:
        # Listing the folder is slow, so a tenth of the cap is freed and then filled unwatched.
        most, content = _most_bytes(), safetensors.numpy.save(arrays)
        if self._unchecked_bytes + len(content) > most / 10:
            _trim(path.parents[2], 0.9 * most)
            self._unchecked_bytes = 0
        # States can reveal their texts, so other users of the machine may not read them.
        path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.atomic(path, writer=f".{os.getpid()}") as scratch:
            self._unchecked_bytes += scratch.write_bytes(content)

    def _path(self, purpose: Any, item: Any) -> Path | None:
        key = digest([repr(purpose), repr(item)])
        return self._home and self._home / key[:2] / f"{key[2:34]}.safetensors"


def _read(path: Path | None) -> Arrays:
    """Empty for an entry that is missing or damaged, which is then made again."""
    try:
        return safetensors.numpy.load(path.read_bytes()) if path else {}
    except (FileNotFoundError, SafetensorError):
        return {}
