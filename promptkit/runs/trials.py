"""Trials: independent pieces of work that can be resumed, and shared among processes.

Each is saved as it ends, and redone only if its file is damaged.
"""

import json
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from promptkit import files, process_group
from promptkit.context import setting
from promptkit.feedback import Tally, collect_warnings, progress, warn, warn_over_parts
from promptkit.runs import model_folder

Key = TypeVar("Key", bound=Hashable)
Output = TypeVar("Output")
Row = TypeVar("Row")

ROWS_PER_TRIAL = 2048

_SCORING_STAGES = ("test", "check", "agreement")
_gap: ContextVar[threading.Event | None] = ContextVar("gap", default=None)


class _TrialRecord(TypedDict):
    result: Any
    arrays: bool  # Whether the result is a dict of arrays, which are in a safetensors file.
    warnings: list[str | tuple[int, int, str]]  # A `Tally` is stored as its numbers.


def watching_for_gaps() -> AbstractContextManager[threading.Event]:
    """Yield a flag that `note_gap` sets."""
    return setting(_gap, threading.Event())


def note_gap() -> None:
    """Record that the run lacks an answer which a later command should ask for again.

    No more trials are saved, since they may rest on the gap.
    """
    if gap := _gap.get():
        gap.set()


@dataclass(frozen=True)
class Trials:
    folder: Path | None = None
    """Where the trials are saved. With None, nothing is kept on disk."""

    def within(self, name: str) -> "Trials":
        return Trials(self.folder and self.folder / name)

    def map(self, stage: str, keys: Sequence[Key], work: Callable[[Key], Output]) -> list[Output]:
        """`work(key)` for each key. It returns JSON data, or a dict of arrays.

        A key is a number, a word or a tuple of those, and names the trial's file. Whatever else
        the result depends on must be part of the run's identity.
        """
        outcomes = self.with_warnings(stage, keys, work)
        for _, warnings in outcomes:
            for sentence in warnings:
                warn(sentence)
        return [result for result, _ in outcomes]

    def with_warnings(
        self, stage: str, keys: Sequence[Key], work: Callable[[Key], Output]
    ) -> list[tuple[Output, list[str]]]:
        """As `map`, but each result comes with its warnings, which are the caller's to give."""
        group, paths = process_group.current(), [self._path(stage, key) for key in keys]
        todo = group.lead(lambda: [n for n, p in enumerate(paths) if not _is_saved(p)])

        def run(numbers: Sequence[int]) -> list[_TrialRecord]:
            tracked = progress(numbers, _title(stage)) if len(numbers) > 1 else numbers
            return [_run_trial(work, keys[number], paths[number]) for number in tracked]

        # All the processes enter a lone trial, so that the trials inside it can be shared out.
        fresh = dict(zip(todo, group.share(todo, run) if todo[1:] else run(todo), strict=True))
        records = [fresh.get(number) or _read(path) for number, path in enumerate(paths)]
        return [
            (record["result"], [w if isinstance(w, str) else Tally(*w) for w in record["warnings"]])
            for record in records
        ]

    def once(self, stage: str, work: Callable[[], Output]) -> Output:
        return self.map(stage, [0], lambda _: work())[0]

    def scores(
        self,
        stage: str,
        rows: Sequence[Row],
        score: Callable[[list[Row]], np.ndarray],
        size: int | None = None,
    ) -> np.ndarray:
        """`score(rows)`, with a trial for each block of rows. The processes share each block."""
        size = size or ROWS_PER_TRIAL
        blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
        parts, scores = [], []
        for number, block in enumerate(progress(blocks, f"{_title(stage)} ({len(rows):,} rows)")):
            with collect_warnings() as warnings:
                (result,) = self.map(stage, [number], lambda n: _score_together(blocks[n], score))
            parts.append((len(block), warnings))
            scores.append(result["scores"])
        warn_over_parts(parts)
        return np.concatenate(scores)

    def redo_if_damaged(self, model: Path, stage: str, key: Hashable = 0) -> None:
        """Forget the trial that saves `model`, and its scores, unless the model is whole."""
        if self.folder and process_group.current().leads and model_folder.first_damaged_file(model):
            stale = [p for name in _SCORING_STAGES for p in self.folder.glob(f"{name}/[0-9]*.json")]
            for path in filter(None, [self._path(stage, key), *stale]):
                path.unlink(missing_ok=True)

    def _path(self, stage: str, key: Hashable) -> Path | None:
        name = "-".join(map(str, key if isinstance(key, tuple) else (key,)))
        return self.folder and self.folder / stage / f"{name}.json"


def _title(stage: str) -> str:
    return stage.replace("-", " ").capitalize()


def _score_together(
    rows: Sequence[Row], score: Callable[[list[Row]], np.ndarray]
) -> dict[str, np.ndarray]:
    group = process_group.current()
    with collect_warnings() as warnings:
        scores = group.share(rows, lambda share: list(score(list(share))) if share else [])
    warn_over_parts(group.gather((len(rows[group.rank :: group.size]), warnings)))
    return {"scores": np.stack(scores)}


def _run_trial(work: Callable[[Key], Output], key: Key, path: Path | None) -> _TrialRecord:
    with collect_warnings() as warnings:
        result = work(key)
    path = None if (gap := _gap.get()) and gap.is_set() else path
    return process_group.current().lead(lambda: _write(result, warnings, path))


def _write(result: Any, warnings: list[str], path: Path | None) -> _TrialRecord:
    arrays = isinstance(result, dict) and any(isinstance(v, np.ndarray) for v in result.values())
    # Through JSON even when fresh, so that a resumed run sees exactly what this one does.
    plain = None if arrays else json.loads(json.dumps(result))
    stored = [warning.numbers if isinstance(warning, Tally) else warning for warning in warnings]
    record = _TrialRecord(result=plain, arrays=arrays, warnings=stored)
    if path:
        if arrays:
            with files.atomic(path.with_suffix(".safetensors")) as scratch:
                tensors = {name: np.ascontiguousarray(array) for name, array in result.items()}
                scratch.write_bytes(safetensors.numpy.save(tensors))
        files.write_json(path, record)
    return {**record, "result": result} if arrays else record


def _is_saved(path: Path | None) -> bool:
    try:
        return path is not None and {"result", "warnings"} <= _read(path).keys()
    except (files.Damaged, SafetensorError, FileNotFoundError, KeyError, TypeError):
        return False


def _read(path: Path | None) -> _TrialRecord:
    assert path is not None
    record = files.read_json(path)
    if record["arrays"]:
        record["result"] = safetensors.numpy.load_file(path.with_suffix(".safetensors"))
    return record
