"""A run folder: what was asked for, what has finished, and what it cost."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from promptkit import files, team
from promptkit.errors import InputError, listed
from promptkit.runs.options import Run

FORMAT_VERSION = 1
RUN_FILE = "run.json"
MODEL_FOLDER = "model"
SOFT_LABELS_FILE, CURVES_FILE, CURVES_PLOT = "soft_labels.jsonl", "curves.csv", "advantage.png"
TABLES_FOLDER, PLOTS_FOLDER = "tables", "plots"
GENERATIONS_FOLDER, SCORES_FILE, PROMPTS_FILE = "generations", "scores.csv", "prompts.jsonl"

REPORT_FILE = "report.html"
_LOCK_FILE = ".lock"
_OUTPUTS = (
    "trials",
    "seeds",
    MODEL_FOLDER,
    "members",
    "pvps.yaml",
    SOFT_LABELS_FILE,
    CURVES_FILE,
    CURVES_PLOT,
    TABLES_FOLDER,
    PLOTS_FOLDER,
    GENERATIONS_FOLDER,
    SCORES_FILE,
    PROMPTS_FILE,
    REPORT_FILE,
)


@dataclass
class RunFolder:
    path: Path
    record: dict[str, Any]

    def save(self) -> None:
        files.write_json(self.path / RUN_FILE, self.record)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def read_finished(path: Path) -> dict[str, Any]:
    if not (path / RUN_FILE).is_file():
        raise InputError(f"{path} is not a promptkit run folder.")
    record = files.read_versioned(path / RUN_FILE, FORMAT_VERSION)
    if "results" not in record:
        raise InputError(f"The run in {path} has not finished. Run its command again.")
    return record


@contextmanager
def open_run(
    command: str, name: str, identity: dict[str, Any], sources: dict[str, str], run: Run
) -> Iterator[RunFolder]:
    """Claim the folder for a run. `identity` is all that its result depends on."""
    identity = json.loads(json.dumps({"command": command, **identity}, default=str))
    path = Path(run.out or Path("runs") / f"{command}-{name}-{digest(identity)[:8]}")
    crew = team.current()
    with ExitStack() as stack:
        folder = crew.lead(
            lambda: stack.enter_context(_claimed(path, identity, sources, run, crew.size))
        )
        if not all(crew.gather((path / RUN_FILE).exists())):
            raise InputError(f"Not every process can see {path}. Put --out on a shared disk.")
        yield folder


@contextmanager
def _claimed(
    path: Path, identity: dict[str, Any], sources: dict[str, str], run: Run, processes: int
) -> Iterator[RunFolder]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK_FILE, timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another command is running in {path}. Wait, or change --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Change --out.") from error
    with lock:
        folder = RunFolder(path, _earlier(path, identity, run.overwrite) or _fresh(identity))
        folder.record |= {"sources": sources, "processes": processes}
        folder.save()
        wall, processor = time.perf_counter(), time.process_time()
        try:
            yield folder
        finally:
            cost = folder.record["cost"]
            cost["seconds"] = round(cost["seconds"] + time.perf_counter() - wall, 1)
            cost["cpu_seconds"] = round(cost["cpu_seconds"] + time.process_time() - processor, 1)
            folder.save()


def _fresh(identity: dict[str, Any]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        **identity,
        "versions": {name: version(name) for name in ("promptkit", "torch", "transformers")},
        "cost": {"seconds": 0.0, "cpu_seconds": 0.0},
    }


def _earlier(path: Path, identity: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    """The record of this same run, if it was started here before."""
    if not (path / RUN_FILE).exists():
        if taken := [name for name in _OUTPUTS if (path / name).exists()]:
            raise InputError(
                f"{path} holds {listed(taken)}, which promptkit did not write. Change --out."
            )
        return None
    record = files.read_versioned(path / RUN_FILE, FORMAT_VERSION)
    if overwrite:
        for name in _OUTPUTS:
            files.remove(path / name)
        return None
    # An amount that came with a later release belongs to a command that the old one lacked.
    known = {**record, "amounts": {**identity.get("amounts", {}), **record.get("amounts", {})}}
    if changed := _differences({key: known.get(key) for key in identity}, identity):
        raise InputError(
            f"{path} holds a run with other settings or data ({listed(changed, 4)}). "
            "Change --out, or pass --overwrite to replace it."
        )
    return record


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [name]
    return [
        found
        for key in {**old, **new}
        for found in _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    ]
