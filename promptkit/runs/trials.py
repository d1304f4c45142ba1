"""The one loop over independent pieces of work.

Each is saved as it ends, and redone only if its file is damaged. Those still to do are dealt out
among the processes.
"""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from promptkit import files, process_group
from promptkit.feedback import Tally, collect_warnings, progress, warn, warn_over_parts
from promptkit.runs import model_folder

Key = TypeVar("Key")
Record = dict[str, Any]

ROWS_A_TRIAL = 2048

_SCORES = ("test", "check", "agreement")
"""The stages in which a saved model scores rows."""

_gap: ContextVar[threading.Event | None] = ContextVar("gap", default=None)


@contextmanager
def watching_for_gaps() -> Iterator[threading.Event]:
    """Yields a flag that `note_gap` sets."""
    token = _gap.set(gap := threading.Event())
    try:
        yield gap
    finally:
        _gap.reset(token)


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

    def map(self, stage: str, keys: Sequence[Key], work: Callable[[Key], Any]) -> list[Any]:
        """`work(key)` for each key: plain data, or a dict of arrays.

        A key is a number, a word or a tuple of those. The run folder's fingerprint covers all
        else that a result depends on.
        """
        found = self.with_warnings(stage, keys, work)
        for sentence in (own for _, said in found for own in said):
            warn(sentence)
        return [result for result, _ in found]

    def with_warnings(
        self, stage: str, keys: Sequence[Key], work: Callable[[Key], Any]
    ) -> list[tuple[Any, list[str]]]:
        """As `map`, but each result comes with its warnings, which are the caller's to give."""
        group, paths = process_group.current(), [self._path(stage, key) for key in keys]
        todo = group.lead(lambda: [n for n, p in enumerate(paths) if not _is_saved(p)])

        def run(hand: Sequence[int]) -> list[Record]:
            shown = progress(hand, stage.replace("-", " ").capitalize()) if hand[1:] else hand
            return [_attempt(work, keys[number], paths[number]) for number in shown]

        # All the processes enter a lone trial, so that the trials inside it can be dealt out.
        fresh = dict(zip(todo, group.share(todo, run) if todo[1:] else run(todo), strict=True))
        records = [fresh.get(number) or _read(path) for number, path in enumerate(paths)]
        return [
            (own["result"], [s if isinstance(s, str) else Tally(*s) for s in own["warnings"]])
            for own in records
        ]

    def once(self, stage: str, work: Callable[[], Any]) -> Any:
        return self.map(stage, [0], lambda _: work())[0]

    def scores(
        self,
        stage: str,
        rows: Sequence[Key],
        score: Callable[[list[Key]], np.ndarray],
        size: int | None = None,
    ) -> np.ndarray:
        """`score(rows)`, with a trial for each block of rows and each block dealt out."""
        size = size or ROWS_A_TRIAL
        blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
        parts, found = [], []
        for number, block in enumerate(progress(blocks, "Blocks of rows")):
            with collect_warnings() as warnings:
                (result,) = self.map(stage, [number], lambda n: _score_together(blocks[n], score))
            parts.append((len(block), warnings))
            found.append(result["scores"])
        warn_over_parts(parts)
        return np.concatenate(found)

    def redo_if_damaged(self, model: Path, stage: str, key: Any = 0) -> None:
        """Forget the trial that saves `model`, and its scores, unless the model is whole."""
        if self.folder and process_group.current().leads and model_folder.damage(model):
            scores = [path for own in _SCORES for path in self.folder.glob(f"{own}/[0-9]*.json")]
            for path in filter(None, [self._path(stage, key), *scores]):
                path.unlink(missing_ok=True)

    def _path(self, stage: str, key: Any) -> Path | None:
        name = "-".join(map(str, key if isinstance(key, tuple) else (key,)))
        return self.folder and self.folder / stage / f"{name}.json"


def _score_together(
    rows: Sequence[Key], score: Callable[[list[Key]], np.ndarray]
) -> dict[str, np.ndarray]:
    group = process_group.current()
    with collect_warnings() as warnings:
        scores = group.share(rows, lambda hand: list(score(list(hand))) if hand else [])
    warn_over_parts(group.gather((len(rows[group.rank :: group.size]), warnings)))
    return {"scores": np.stack(scores)}


def _attempt(work: Callable[[Key], Any], key: Key, path: Path | None) -> Record:
    with collect_warnings() as warnings:
        result = work(key)
    path = None if (gap := _gap.get()) and gap.is_set() else path
    return process_group.current().lead(lambda: _write(result, warnings, path))


def _write(result: Any, warnings: list[str], path: Path | None) -> Record:
    arrays = isinstance(result, dict) and any(isinstance(v, np.ndarray) for v in result.values())
    # Through JSON even when fresh, so that a resumed run sees exactly what this one does.
    plain = None if arrays else json.loads(json.dumps(result))
    said = [own.numbers if isinstance(own, Tally) else own for own in warnings]
    record = {"result": plain, "arrays": arrays, "warnings": said}
    if path:
        if arrays:
            with files.atomic(path.with_suffix(".safetensors")) as scratch:
                whole = {name: np.ascontiguousarray(array) for name, array in result.items()}
                scratch.write_bytes(safetensors.numpy.save(whole))
        files.write_json(path, record)
    return {**record, "result": result} if arrays else record


def _is_saved(path: Path | None) -> bool:
    try:
        return path is not None and {"result", "warnings"} <= _read(path).keys()
    except (files.Damaged, SafetensorError, FileNotFoundError, KeyError, TypeError):
        return False


def _read(path: Path | None) -> Record:
    assert path is not None
    record = files.read_json(path)
    if record["arrays"]:
        record["result"] = safetensors.numpy.load_file(path.with_suffix(".safetensors"))
    return record
