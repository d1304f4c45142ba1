"""A model's hidden states and scores, cached on disk so that a second analysis runs no model."""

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

Request = TypeVar("Request")
Arrays = dict[str, np.ndarray]

# Increase this when the same texts would give other arrays.
_VERSION = 1
_ROWS_ON_CPU, _ROWS_ON_GPU = 64, 256
_DEFAULT_GB = 5.0
# The names that `Cache` gives its files. Nothing else in the folder is ever removed.
_ENTRIES = "/".join("[0-9a-f]" * digits for digits in (16, 2, 32)) + ".safetensors"


def _max_bytes() -> float:
    text = os.environ.get("PROMPTKIT_CACHE_GB") or _DEFAULT_GB
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"PROMPTKIT_CACHE_GB is '{text}'. Give a number of gigabytes.") from None


def _trim(folder: Path, room: float) -> None:
    """Remove the oldest entries until the rest fit in `room` bytes."""
    entries = []
    for path in folder.glob(_ENTRIES):
        with suppress(FileNotFoundError):  # Another process may be trimming too.
            entries.append((path.stat(), path))
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= stat.st_size
        if room < 0:
            path.unlink(missing_ok=True)


@dataclass
class Cache:
    """One model's arrays on disk, a file for each request. The folder's size is capped."""

    model: LanguageModel
    folder: Path | None = None
    """The cache of all models. With None, nothing is stored."""
    _unchecked_bytes: float = field(default=float("inf"), init=False)
    """Bytes written since the folder's size was last checked."""

    @cached_property
    def _model_folder(self) -> Path | None:
        if self.folder is None:
            return None
        model, revision = self.model, checkpoint.revision(self.model.name)
        precision = devices.arithmetic(model.options.dtype)
        if precision not in (model.options.dtype, "float32"):
            precision = f"auto {precision}"  # Autocast gives other states than cast weights do.
        chat = model.options.chat and model.encoder.frame
        settings = [_VERSION, revision, precision, chat, model.max_length]
        return self.folder / digest(settings)[:16]

    def map(
        self,
        purpose: Any,
        requests: Sequence[Request],
        compute: Callable[[list[Request]], Sequence[Arrays]],
        select: Callable[[Arrays], Arrays] = dict,
    ) -> list[Arrays]:
        """`select` of each request's arrays. The reprs of `purpose` and a request are its key."""
        results: list[Arrays] = []
        size = _ROWS_ON_CPU if devices.device().type == "cpu" else _ROWS_ON_GPU
        for start in progress(range(0, len(requests), size), "Running the model"):
            chunk = requests[start : start + size]
            paths = [self._path(digest([repr(purpose), repr(request)])) for request in chunk]
            stored = [_read(path) for path in paths]
            missing = [number for number, arrays in enumerate(stored) if not arrays]
            computed = compute([chunk[number] for number in missing]) if missing else []
            for number, arrays in zip(missing, computed, strict=True):
                stored[number] = {name: np.ascontiguousarray(a) for name, a in arrays.items()}
                if path := paths[number]:
                    self._write(path, stored[number])
            results += map(select, stored)
        return results

    def get(self, purpose: Any, compute: Callable[[], Arrays]) -> Arrays:
        return self.map(purpose, [0], lambda _: [compute()])[0]

    def _write(self, path: Path, arrays: Arrays) -> None:
        # Listing the folder is slow, so free a tenth of the cap, and list again when it is used.
        cap, content = _max_bytes(), safetensors.numpy.save(arrays)
        if self._unchecked_bytes + len(content) > cap / 10:
            _trim(path.parents[2], 0.9 * cap)
            self._unchecked_bytes = 0
        # States can reveal their texts, so other users of the machine may not read them.
        path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.atomic(path, writer=f".{os.getpid()}") as scratch:
            self._unchecked_bytes += scratch.write_bytes(content)

    def _path(self, key: str) -> Path | None:
        return self._model_folder and self._model_folder / key[:2] / f"{key[2:34]}.safetensors"


def _read(path: Path | None) -> Arrays:
    """Empty for an entry that is missing or damaged, which is then made again."""
    try:
        return safetensors.numpy.load(path.read_bytes()) if path else {}
    except (FileNotFoundError, SafetensorError):
        return {}
