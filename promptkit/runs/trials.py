"""The one loop over independent pieces of work. Each is saved as it ends, and never redone."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from promptkit import files
from promptkit.feedback import collect_warnings, progress, warn

Key = TypeVar("Key")
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trials:
    folder: Path | None = None
    """None keeps nothing on disk."""

    @property
    def started(self) -> bool:
        return self.folder is not None and self.folder.exists()

    def within(self, name: str) -> "Trials":
        return Trials(self.folder and self.folder / name)

    def map(self, stage: str, keys: Sequence[Key], work: Callable[[Key], Any]) -> list[Any]:
        """`work(key)` for each key: plain data, or a dict of arrays.

        A key is a number, a word or a tuple of those. The run folder's fingerprint covers all
        else that a result depends on.
        """
        shown = progress(keys, stage.replace("-", " ").capitalize()) if len(keys) > 1 else keys
        return [self._result(stage, key, work) for key in shown]

    def once(self, stage: str, work: Callable[[], Any]) -> Any:
        return self._result(stage, 0, lambda _: work())

    def forget(self, stage: str, key: Any) -> None:
        """For a trial whose other output, such as a model, has since been deleted."""
        if path := self._path(stage, key):
            files.remove(path)

    def _path(self, stage: str, key: Any) -> Path | None:
        name = "-".join(map(str, key if isinstance(key, tuple) else (key,)))
        return self.folder and self.folder / stage / f"{name}.json"

    def _result(self, stage: str, key: Key, work: Callable[[Key], Any]) -> Any:
        path = self._path(stage, key)
        if path and path.exists():
            record = files.read_json(path)
            if record["arrays"]:
                record["result"] = safetensors.numpy.load_file(path.with_suffix(".safetensors"))
        else:
            with collect_warnings() as warnings:
                result = work(key)
            record = _record(result, warnings, path)
        for sentence in record["warnings"]:
            warn(sentence)
        return record["result"]


def _record(result: Any, warnings: list[str], path: Path | None) -> dict[str, Any]:
    arrays = isinstance(result, dict) and any(isinstance(v, np.ndarray) for v in result.values())
    # Through JSON even when fresh, so that a resumed run sees exactly what this one does.
    plain = None if arrays else json.loads(json.dumps(result))
    record = {"result": plain, "arrays": arrays, "warnings": warnings}
    if path:
        if arrays:
            with files.atomic(path.with_suffix(".safetensors")) as scratch:
                whole = {name: np.ascontiguousarray(array) for name, array in result.items()}
                safetensors.numpy.save_file(whole, scratch)
        files.write_json(path, record)
    return {**record, "result": result} if arrays else record
