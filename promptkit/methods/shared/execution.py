"""Running a command once for each seed, inside its run folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from promptkit import process_group
from promptkit.feedback import collect_warnings, note, say_warnings, warnings_so_far
from promptkit.methods.shared.setup import Setup
from promptkit.models import processes
from promptkit.models.options import OCCASIONAL, Model
from promptkit.models.served import calls
from promptkit.options import Effort
from promptkit.prompts.winners import PVPS_FILE
from promptkit.runs.folder import MODEL_FOLDER, REPLIES_FILE, open_run
from promptkit.runs.options import Run
from promptkit.runs.results import Result, from_record, over_seeds
from promptkit.runs.trials import Trials, watching_for_gaps

P = ParamSpec("P")


@dataclass(frozen=True)
class Job:
    """One seed's share of a run."""

    seed: int
    trials: Trials
    folder: Path
    later_seeds: int = 0
    """How many seeds run after this one, and share any cap on calls with it."""

    @property
    def model_folder(self) -> Path:
        return self.folder / MODEL_FOLDER

    @property
    def pvps_path(self) -> Path:
        return self.folder / PVPS_FILE


@dataclass(frozen=True)
class Inputs:
    """What a run folder records of the data, for a command that has no single task."""

    name: str
    identity: dict[str, Any]
    sources: dict[str, str]
    credit: str = ""
    reads: Sequence[str | Path] = ()
    """Files and folders that it reads, besides `sources` and its models."""


def reporting(command: Callable[P, Result]) -> Callable[P, Result]:
    """Run with any other launched processes, and add the warnings and any calls to the result."""

    @wraps(command)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> Result:
        group = processes.join()
        with collect_warnings() as warnings, process_group.working_as(group), calls.counting():
            result = _with_calls(command(*args, **kwargs))
        return replace(result, warnings=list(dict.fromkeys([*warnings, *result.warnings])))

    return wrapped


def _with_calls(result: Result) -> Result:
    """The result with this command's requests so far, if it has opened a served model."""
    with calls.counting() as used:
        details = {**(result.details or {}), "calls": dict(used.counts)}
    return replace(result, details=details) if used.counts else result


def execute(
    command: str,
    inputs: Setup | Inputs,
    models: Mapping[str, Model],
    options: Mapping[str, Any],
    run: Run,
    work: Callable[[Job], Result],
    effort: Effort | None = None,
    recall: Callable[[Job], dict[str, Any]] | None = None,
    most_calls: int | None = None,
) -> Result:
    """Run `work` for each seed in the run's folder, or return the result that is recorded there.

    A record holds no predictions. `recall` gives them again, from the first seed's files.
    `most_calls` is the most requests that all the seeds together can send to a served model.
    """
    from promptkit.models.backends import backend_of
    from promptkit.models.devices import noting_precisions
    from promptkit.models.references import served_at

    if isinstance(inputs, Setup):
        task = inputs.task
        inputs = Inputs(task.name, inputs.identity(), inputs.sources, task.credit, inputs.reads)
    identity = {
        **inputs.identity,
        "models": {
            role: {
                **{key: value for key, value in asdict(model).items() if key not in OCCASIONAL},
                "revision": backend_of(model).revision(model.name),
                "local": not model.endpoint and Path(model.name).is_dir(),
            }
            for role, model in models.items()
        },
        "options": {**options, "seeds": run.seeds, "effort": run.effort},
        "amounts": asdict(effort) if effort else {},
    }
    name = "".join(c if c.isalnum() else "_" for c in inputs.name)[:40]
    reads = [*inputs.reads, *(model.name for model in models.values())]
    server = next((model for model in models.values() if model.endpoint), None)
    with (
        open_run(command, name, identity, inputs.sources, run, reads) as folder,
        served_at(server),
        calls.stored_in(folder.path / REPLIES_FILE),
        watching_for_gaps() as gap,
    ):
        note(f"Run folder: {folder.path}")
        say_warnings()

        def job(seed: int) -> Job:
            home = folder.path if seed == run.seeds[0] else folder.path / "seeds" / str(seed)
            later = len(run.seeds) - 1 - list(run.seeds).index(seed)
            return Job(seed, Trials(folder.path / "trials" / f"seed-{seed}"), home, later)

        if folder.finished:
            if server:
                note(f"This run has finished before. To ask {server.name} anew, pass --overwrite.")
            recorded = from_record(folder.record["results"], folder.path)
            return replace(recorded, **recall(job(run.seeds[0]))) if recall else recorded
        folder.record |= {"hardware": processes.hardware(), "credit": inputs.credit}
        if server and most_calls is not None:
            calls.announce(most_calls, server)

        def one(seed: int) -> Result:
            with collect_warnings() as warnings:
                result = work(job(seed))
            return replace(result, seed=seed, warnings=warnings, run=str(job(seed).folder))

        def each(seeds: Sequence[int]) -> list[Result]:
            return list(map(one, seeds))

        # With too few seeds to go round, each one's trials are dealt out instead.
        group = process_group.current()
        enough = len(run.seeds) >= group.size
        with noting_precisions(folder.record.setdefault("precision", {})):
            result = over_seeds(group.share(run.seeds, each) if enough else each(run.seeds))
        result = replace(
            result, warnings=list(dict.fromkeys([*warnings_so_far(), *result.warnings]))
        )
        folder.record |= {"labels_used": result.labels_used, "has_gaps": gap.is_set()}
        folder.record["results"] = replace(_with_calls(result), predictions=None).to_dict()
    return result
