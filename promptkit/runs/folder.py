"""Reading a run folder, and claiming one to start, resume or replace a run."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from promptkit import files, process_group
from promptkit.context import setting
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.files import Ledger
from promptkit.json_types import JsonObject
from promptkit.runs import model_folder, outputs
from promptkit.runs.identity import Differences, defaults_in, digest
from promptkit.runs.options import Run
from promptkit.runs.record import RunRecord

FORMAT_VERSION = 1
RUN_FILE = "run.json"
MODEL_FOLDER = "model"
SOFT_LABELS_FILE, CURVES_FILE, CURVES_PLOT = "soft_labels.jsonl", "curves.csv", "advantage.png"
TABLES_FOLDER, PLOTS_FOLDER = "tables", "plots"
GENERATIONS_FOLDER, SCORES_FILE, PROMPTS_FILE = "generations", "scores.csv", "prompts.jsonl"

REPORT_FILE, REPLIES_FILE = "report.html", "trials/replies.sqlite"
_LOCK_FILE = ".lock"
_REPLACED_FOLDER = ".promptkit-replaced"

_identity_check: ContextVar[Callable[[JsonObject], None]] = ContextVar("identity_check")


@dataclass
class RunFolder:
    path: Path
    record: RunRecord
    finished: bool = False
    """Whether the record's results answer the request, so that nothing is to be run."""

    def save(self) -> None:
        files.write_json(self.path / RUN_FILE, self.record)


def read_record(path: Path) -> RunRecord:
    """A run folder's record, or an empty dict if its run.json is missing or damaged."""
    try:
        content = files.read_versioned(path / RUN_FILE, FORMAT_VERSION)
    except files.Damaged:
        return {}
    return _as_record(content) if {"command", "cost"} <= content.keys() else {}


def _as_record(content: Any) -> RunRecord:
    """Where parsed JSON is taken on trust to have a record's shape."""
    return content


def is_run(path: Path) -> bool:
    """Whether promptkit has run in this folder, even if its record is lost."""
    return any([read_record(path), *path.glob(files.LEDGER_FILE), *path.glob("trials/seed-*")])


def rebuild_advice(path: Path) -> str:
    is_identified = read_record(path) or Ledger(path).read()[0]
    return f"Run its command again{'' if is_identified else ' with --overwrite'} to rebuild it."


def read_finished(path: Path) -> RunRecord:
    if not (record := read_record(path)):
        if not is_run(path):
            raise InputError(f"{path} is not a promptkit run folder.")
        raise InputError(f"{path / RUN_FILE} is missing or damaged. {rebuild_advice(path)}")
    if "results" not in record:
        raise InputError(f"The run in {path} has not finished. Run its command again.")
    return record


def written_files(ledger: Ledger, record: RunRecord) -> set[Path]:
    """The files that the run of `record` wrote in the ledger's folder."""
    fingerprint, paths = ledger.read()
    if fingerprint is None:
        paths |= outputs.written_without_ledger(ledger.folder, record)
    return set(filter(ledger.holds, paths | {ledger.folder / RUN_FILE}))


def require_free(output: Path, runs: Sequence[Path], overwrite: bool) -> None:
    """Refuse the output of a report or card if it would replace a file of one of the `runs`."""
    target = output.resolve()
    for path in runs if output.exists() else ():
        record = read_finished(path)
        models = [model["name"] for model in record["models"].values() if model.get("local")]
        ledger = Ledger(path, [*record.get("inputs", ()), *record["sources"].values(), *models])
        # A model folder's README.md is where its card belongs.
        is_input = ledger.is_input(target) and target.name != "README.md"
        if is_input or target in written_files(ledger, record) - {ledger.folder / REPORT_FILE}:
            raise InputError(
                f"{output} is a file that the run in {path} read or wrote, so it is never "
                "replaced, even with --overwrite. Choose another name."
            )
    files.require_free(output, overwrite)


def checking_identity(
    check: Callable[[JsonObject], None],
) -> AbstractContextManager[Callable[[JsonObject], None]]:
    """Let `check` refuse a run once its inputs have been read, and before it touches its folder."""
    return setting(_identity_check, check)


@contextmanager
def open_run(
    command: str,
    name: str,
    identity: JsonObject,
    sources: dict[str, str],
    run: Run,
    reads: Sequence[str | Path] = (),
) -> Iterator[RunFolder]:
    """Claim the folder for a run. `identity` is all that its result depends on.

    `sources` are its data, and `reads` any other files and folders that it must leave as they are.
    """
    if check := _identity_check.get(None):
        check(identity)
    group, defaults = process_group.current(), defaults_in(identity)
    identity = json.loads(json.dumps({"command": command, **identity}, default=str))
    path = Path(
        run.out or group.lead(lambda: _default_path(f"{command}-{name}", identity, defaults))
    )
    ledger = Ledger(path, filter(os.path.exists, [*sources.values(), *reads]))
    inputs = list(map(str, ledger.inputs))
    launch = RunRecord(sources=sources, inputs=inputs, processes=group.size, defaults=defaults)
    with ExitStack() as stack:
        folder = group.lead(
            lambda: stack.enter_context(_claimed(path, ledger, identity, launch, run.overwrite))
        )
        if not all(group.gather((path / RUN_FILE).exists())):
            raise InputError(f"Not every process can see {path}. Put --out on a shared disk.")
        with files.recording(ledger):
            yield folder


@contextmanager
def _claimed(
    path: Path, ledger: Ledger, identity: JsonObject, launch: RunRecord, overwrite: bool
) -> Iterator[RunFolder]:
    """Lock the folder and time the run. `launch` is recorded anew each time that it resumes."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK_FILE, timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another command is running in {path}. Wait, or change --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Change --out.") from error
    with lock, ExitStack() as stack:
        record, new_record, has_run = read_record(path), _new_record(identity), is_run(path)
        written = written_files(ledger, record or new_record) if has_run else set()
        if has_run and not overwrite:
            if _can_reuse_result(ledger, path, record, identity, launch["defaults"]):
                yield RunFolder(path, record, finished=True)
                return
            record.pop("results", None)  # A run that is being mended counts as unfinished.
        else:
            clashes = outputs.named_as_outputs(ledger.folder, new_record)
            ledger.require_ours(clashes.union(ledger.folder.glob(RUN_FILE)), written)
            if has_run:
                stack.enter_context(_set_aside(ledger, written))
            record, written = {}, set()
        ledger.start(digest(identity), written)
        folder = RunFolder(path, (record or new_record) | launch)
        folder.save()
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        try:
            yield folder
        finally:
            cost = folder.record["cost"]
            cost["seconds"] = round(cost["seconds"] + time.perf_counter() - wall_start, 1)
            cost["cpu_seconds"] = round(cost["cpu_seconds"] + time.process_time() - cpu_start, 1)
            folder.save()
        stack.close()
        files.remove(path / _REPLACED_FOLDER)


@contextmanager
def _set_aside(ledger: Ledger, old_files: set[Path]) -> Iterator[None]:
    """Move an earlier run's files aside until the new run ends, since some mistakes show late.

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
    # The record and the ledger go last, so that after an interruption they still list what is left.
    to_move = sorted(old_files, key=lambda path: path == folder / RUN_FILE)
    to_move = [path for path in to_move if not ledger.is_input(path)]
    has_started = False
    try:
        move([*to_move, *folder.glob(files.LEDGER_FILE)], folder, aside)
        has_started = True
        yield
    except BaseException as error:
        new_files = ledger.read()[1] if has_started else set()
        if not new_files or (
            isinstance(error, InputError) and folder / REPLIES_FILE not in new_files
        ):
            for path in (*new_files, folder / RUN_FILE, ledger.file) if has_started else ():
                files.remove_within(folder, path)
            move(files.files_under(aside), aside, folder)
        files.remove(aside)
        raise


def _new_record(identity: JsonObject) -> RunRecord:
    record = RunRecord(format_version=FORMAT_VERSION) | _as_record(identity)
    record["versions"] = {name: version(name) for name in ("promptkit", "torch", "transformers")}
    record["cost"] = {"seconds": 0.0, "cpu_seconds": 0.0}
    return record


def _default_path(stem: str, identity: JsonObject, defaults: list[str]) -> Path:
    """A folder named from the identity, or the one that the same request got in another release."""
    named = Path("runs") / f"{stem}-{digest(identity)[:8]}"
    for path in () if named.exists() else sorted(named.parent.glob(f"{stem}-{'[0-9a-f]' * 8}")):
        differences = Differences.between(read_record(path), identity, defaults)
        if not differences.given and not differences.dropped:
            return path
    return named


def _can_reuse_result(
    ledger: Ledger, path: Path, record: RunRecord, identity: JsonObject, defaults: list[str]
) -> bool:
    """Whether the recorded result answers the request. If not, the run is to be resumed.

    A folder that holds some other run is refused.
    """
    advice = "Change --out, or pass --overwrite to replace it."
    if not record:
        fingerprint = digest(identity)
        if ledger.read()[0] == fingerprint or path.name.endswith(f"-{fingerprint[:8]}"):
            return False
        raise InputError(
            f"{path / RUN_FILE} is missing or damaged, and the run there may have had other "
            f"settings or data. {advice}"
        )
    differences, finished = Differences.between(record, identity, defaults), "results" in record
    if conflicts := differences.given + ([] if finished else differences.dropped):
        raise InputError(
            f"{path} holds a run with other settings or data ({listed(conflicts, 4)}). {advice}"
        )
    if not finished and differences.improved:
        raise InputError(
            f"The unfinished run in {path} cannot resume, since {record['command']} has changed "
            f"({listed(differences.improved, 4)}). Its files are kept. {advice}"
        )
    damaged = finished and _first_damaged_output(ledger, record)
    if changed := differences.dropped + differences.improved:
        warn(
            f"This is the result that is recorded in {path}, which differs in "
            f"{listed(changed, 4)}"
            f"{f', and {damaged} is damaged' if damaged else ''}. To run anew, pass --overwrite."
        )
    return bool(changed) or (finished and not damaged and not record.get("has_gaps"))


def _first_damaged_output(ledger: Ledger, record: RunRecord) -> Path | None:
    """The first output of a finished run that is missing or cut short. Trials are not outputs."""
    folder, pvps_file = ledger.folder, record["results"].get("details", {}).get("pvps_file")
    names = [*ledger.names(), *([Path(pvps_file).name] if pvps_file else [])]
    paths = [folder / name for name in names if not name.startswith(("trials/", REPORT_FILE))]
    damaged = [path for path in paths if not path.exists() or files.is_damaged(path)]
    if outputs.saves_model(record):
        later_seeds = [folder / "seeds" / str(seed) for seed in record["options"]["seeds"][1:]]
        models = [seed_folder / MODEL_FOLDER for seed_folder in (folder, *later_seeds)]
        damaged += filter(None, map(model_folder.first_damaged_file, models))
    return next(iter(damaged), None)
