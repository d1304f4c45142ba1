"""A run folder: what was asked for, what has finished, and what it cost."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from promptkit import files, process_group
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.files import Ledger
from promptkit.runs import model_folder, outputs
from promptkit.runs.identity import Differences, defaults_in, digest
from promptkit.runs.options import Run

FORMAT_VERSION = 1
RUN_FILE = "run.json"
MODEL_FOLDER = "model"
SOFT_LABELS_FILE, CURVES_FILE, CURVES_PLOT = "soft_labels.jsonl", "curves.csv", "advantage.png"
TABLES_FOLDER, PLOTS_FOLDER = "tables", "plots"
GENERATIONS_FOLDER, SCORES_FILE, PROMPTS_FILE = "generations", "scores.csv", "prompts.jsonl"

REPORT_FILE, REPLIES_FILE = "report.html", "trials/replies.sqlite"
_LOCK_FILE = ".lock"
_REPLACED_FOLDER = ".promptkit-replaced"


@dataclass
class RunFolder:
    path: Path
    record: dict[str, Any]
    finished: bool = False
    """Whether the record's results answer the request, so that nothing is to be run."""

    def save(self) -> None:
        files.write_json(self.path / RUN_FILE, self.record)


def read_record(path: Path) -> dict[str, Any]:
    """A run folder's record, or an empty dict if its run.json is missing or damaged."""
    try:
        record = files.read_versioned(path / RUN_FILE, FORMAT_VERSION)
    except files.Damaged:
        return {}
    return record if {"command", "cost"} <= record.keys() else {}


def is_run(path: Path) -> bool:
    """Whether promptkit has run in this folder, even if its record is lost."""
    return any([read_record(path), *path.glob(files.LEDGER_FILE), *path.glob("trials/seed-*")])


def rebuild_advice(path: Path) -> str:
    known = read_record(path) or Ledger(path).read()[0]
    return f"Run its command again{'' if known else ' with --overwrite'} to rebuild it."


def read_finished(path: Path) -> dict[str, Any]:
    if not (record := read_record(path)):
        if not is_run(path):
            raise InputError(f"{path} is not a promptkit run folder.")
        raise InputError(f"{path / RUN_FILE} is missing or damaged. {rebuild_advice(path)}")
    if "results" not in record:
        raise InputError(f"The run in {path} has not finished. Run its command again.")
    return record


def written(ledger: Ledger, record: dict[str, Any]) -> set[Path]:
    """The files that the run of `record` wrote in the ledger's folder."""
    fingerprint, found = ledger.read()
    if fingerprint is None:
        found |= outputs.written_without_ledger(ledger.folder, record)
    return set(filter(ledger.holds, found | {ledger.folder / RUN_FILE}))


def require_free(output: Path, runs: Sequence[Path], overwrite: bool) -> None:
    """For a write-up of finished runs, which must replace neither their files nor their inputs."""
    target = output.resolve()
    for path in runs if output.exists() else ():
        record = read_finished(path)
        models = [model["name"] for model in record["models"].values() if model.get("local")]
        ledger = Ledger(path, [*record.get("inputs", ()), *record["sources"].values(), *models])
        # A model folder's README.md is where its card belongs.
        read = ledger.is_input(target) and target.name != "README.md"
        if read or target in written(ledger, record) - {ledger.folder / REPORT_FILE}:
            raise InputError(
                f"{output} is a file that the run in {path} read or wrote, so it is never "
                "replaced, even with --overwrite. Choose another name."
            )
    files.require_free(output, overwrite)


@contextmanager
def open_run(
    command: str,
    name: str,
    identity: dict[str, Any],
    sources: dict[str, str],
    run: Run,
    reads: Sequence[str | Path] = (),
) -> Iterator[RunFolder]:
    """Claim the folder for a run. `identity` is all that its result depends on.

    `sources` are its data, and `reads` any other files and folders that it must leave as they are.
    """
    group, defaults = process_group.current(), defaults_in(identity)
    identity = json.loads(json.dumps({"command": command, **identity}, default=str))
    path = Path(
        run.out or group.lead(lambda: _default_path(f"{command}-{name}", identity, defaults))
    )
    ledger = Ledger(path, filter(os.path.exists, [*sources.values(), *reads]))
    facts = {
        "sources": sources,
        "inputs": list(map(str, ledger.inputs)),
        "processes": group.size,
        "defaults": defaults,
    }
    with ExitStack() as stack:
        folder = group.lead(
            lambda: stack.enter_context(_claimed(path, ledger, identity, facts, run.overwrite))
        )
        if not all(group.gather((path / RUN_FILE).exists())):
            raise InputError(f"Not every process can see {path}. Put --out on a shared disk.")
        with files.recording(ledger):
            yield folder


@contextmanager
def _claimed(
    path: Path, ledger: Ledger, identity: dict[str, Any], facts: dict[str, Any], overwrite: bool
) -> Iterator[RunFolder]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK_FILE, timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another command is running in {path}. Wait, or change --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Change --out.") from error
    with lock, ExitStack() as stack:
        record, started = read_record(path), is_run(path)
        ours = written(ledger, record or identity) if started else set()
        if started and not overwrite:
            if _stands(ledger, path, record, identity, facts["defaults"]):
                yield RunFolder(path, record, finished=True)
                return
            record.pop("results", None)  # A run that is being mended counts as unfinished.
        else:
            record, taken = {}, set(ledger.folder.glob(RUN_FILE))
            ledger.require_own(taken | outputs.named_as_outputs(ledger.folder, identity), ours)
            if started:
                stack.enter_context(_replacing(ledger, ours))
            ours = set()
        ledger.start(digest(identity), ours)
        folder = RunFolder(path, (record or _fresh(identity)) | facts)
        folder.save()
        wall, processor = time.perf_counter(), time.process_time()
        try:
            yield folder
        finally:
            cost = folder.record["cost"]
            cost["seconds"] = round(cost["seconds"] + time.perf_counter() - wall, 1)
            cost["cpu_seconds"] = round(cost["cpu_seconds"] + time.process_time() - processor, 1)
            folder.save()
        stack.close()
        files.remove(path / _REPLACED_FOLDER)


@contextmanager
def _replacing(ledger: Ledger, old: set[Path]) -> Iterator[None]:
    """Set an earlier run's files aside until the new run ends, since some mistakes show late.

    They come back if the new run is refused before it has paid for a reply, or stops before it has
    written anything.
    """
    folder, aside = ledger.folder, ledger.folder / _REPLACED_FOLDER

    def move(paths: Iterable[Path], source: Path, target: Path) -> None:
        for path in paths:
            moved = target / path.relative_to(source)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.replace(moved)
            files.remove_within(source, path)

    files.remove(aside)
    # The record and the ledger go last, so that whatever is left behind is still known as ours.
    leaving = sorted(old, key=lambda path: path == folder / RUN_FILE)
    leaving = [path for path in leaving if not ledger.is_input(path)]
    new: set[Path] | None = None
    try:
        move([*leaving, *folder.glob(files.LEDGER_FILE)], folder, aside)
        new = set()
        yield
    except BaseException as error:
        if new is not None:
            new = ledger.read()[1]
        if not new or (isinstance(error, InputError) and folder / REPLIES_FILE not in new):
            for path in () if new is None else (*new, folder / RUN_FILE, ledger.file):
                files.remove_within(folder, path)
            move(files.within(aside), aside, folder)
        files.remove(aside)
        raise


def _fresh(identity: dict[str, Any]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        **identity,
        "versions": {name: version(name) for name in ("promptkit", "torch", "transformers")},
        "cost": {"seconds": 0.0, "cpu_seconds": 0.0},
    }


def _default_path(stem: str, identity: dict[str, Any], defaults: list[str]) -> Path:
    """A folder named from the identity, or the one that the same request got in another release."""
    own = Path("runs") / f"{stem}-{digest(identity)[:8]}"
    for path in () if own.exists() else sorted(own.parent.glob(f"{stem}-{'[0-9a-f]' * 8}")):
        found = Differences.between(read_record(path), identity, defaults)
        if not found.given and not found.dropped:
            return path
    return own


def _stands(
    ledger: Ledger, path: Path, record: dict[str, Any], identity: dict[str, Any], left: list[str]
) -> bool:
    """Whether the recorded result is the answer. If not, the run can resume. Others are refused."""
    advice = "Change --out, or pass --overwrite to replace it."
    if not record:
        fingerprint = digest(identity)
        if ledger.read()[0] == fingerprint or path.name.endswith(f"-{fingerprint[:8]}"):
            return False
        raise InputError(
            f"{path / RUN_FILE} is missing or damaged, and the run there may have had other "
            f"settings or data. {advice}"
        )
    found, finished = Differences.between(record, identity, left), "results" in record
    if other := found.given + ([] if finished else found.dropped):
        raise InputError(
            f"{path} holds a run with other settings or data ({listed(other, 4)}). {advice}"
        )
    if not finished and found.improved:
        raise InputError(
            f"The unfinished run in {path} cannot resume, since {record['command']} has changed "
            f"({listed(found.improved, 4)}). Its files are kept. {advice}"
        )
    damaged, changed = finished and _damage(ledger, record), found.dropped + found.improved
    if changed:
        warn(
            f"This is the result that is recorded in {path}, with its own {listed(changed, 4)}"
            f"{f', and {damaged} is damaged' if damaged else ''}. To run anew, pass --overwrite."
        )
    return bool(changed) or (finished and not damaged and not record.get("has_gaps"))


def _damage(ledger: Ledger, record: dict[str, Any]) -> Path | None:
    """The first output of a finished run that is missing or cut short. Trials are not outputs."""
    folder, pvps = ledger.folder, record["results"].get("details", {}).get("pvps_file")
    names = [*ledger.names(), *([Path(pvps).name] if pvps else [])]
    paths = [folder / n for n in names if not n.startswith(("trials/", REPORT_FILE))]
    found = [path for path in paths if not path.exists() or files.is_damaged(path)]
    if outputs.saves_model(record):
        homes = [folder, *(folder / "seeds" / str(n) for n in record["options"]["seeds"][1:])]
        found += filter(None, (model_folder.damage(home / MODEL_FOLDER) for home in homes))
    return next(iter(found), None)
