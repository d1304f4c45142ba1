"""Running a command once for each seed, inside its run folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from promptkit import process_group
from promptkit.feedback import collect_warnings, note, print_warnings, progress, warnings_so_far
from promptkit.json_types import JsonObject
from promptkit.methods.shared.setup import Setup
from promptkit.models import calls, processes
from promptkit.models.backends import backend_of
from promptkit.models.options import CONNECTION_OPTIONS, Model
from promptkit.models.references import served_at
from promptkit.options import Effort
from promptkit.prompts.winners import PVPS_FILE
from promptkit.runs.folder import MODEL_FOLDER, REPLIES_FILE, open_run
from promptkit.runs.options import Run
from promptkit.runs.results import Result, from_record, over_seeds, read_rows, write_rows
from promptkit.runs.trials import Trials, watching_for_gaps

P = ParamSpec("P")


@dataclass(frozen=True)
class Job:
    """The part of a run that belongs to one seed."""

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
    identity: JsonObject
    sources: dict[str, str]
    credit: str = ""
    reads: Sequence[str | Path] = ()
    """Files and folders that it reads, besides `sources` and its models."""
    has_local_scorer: bool = True
    """Whether it may run a model on this machine that is not among its models, as an audit does."""


def reporting(command: Callable[P, Result]) -> Callable[P, Result]:
    """Decorate a command to join any process group, and to report its warnings and requests."""

    @wraps(command)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> Result:
        group = processes.join()
        with collect_warnings() as warnings, process_group.working_as(group), calls.counting():
            result = _with_calls(command(*args, **kwargs))
        return _with_warnings(result, warnings)

    return wrapped


def _with_warnings(result: Result, earlier: Sequence[str]) -> Result:
    return replace(result, warnings=list(dict.fromkeys([*earlier, *result.warnings])))


def _with_calls(result: Result) -> Result:
    """The result with this command's requests so far, if it has opened a served model."""
    with calls.counting() as usage:
        details = {**(result.details or {}), "calls": dict(usage.counts)}
    return replace(result, details=details) if usage.counts else result


def execute(
    command: str,
    inputs: Setup | Inputs,
    models: Mapping[str, Model],
    options: JsonObject,
    run: Run,
    work: Callable[[Job], Result],
    effort: Effort | None = None,
    recall: Callable[[Job], Mapping[str, Any]] | None = None,
    most_calls: int | None = None,
) -> Result:
    """Run `work` for each seed in the run's folder, or return the result that is recorded there.

    A record holds no predictions, so `recall` rebuilds those fields from the first seed's files.
    `most_calls` is the most requests that all the seeds together can send to a served model.
    """
    has_local_scorer = isinstance(inputs, Inputs) and inputs.has_local_scorer
    local = has_local_scorer or not all(model.endpoint for model in models.values())
    if isinstance(inputs, Setup):
        task = inputs.task
        inputs = Inputs(task.name, inputs.identity(), inputs.sources, task.credit, inputs.reads)
    identity = {
        **inputs.identity,
        "models": {
            role: {
                **{
                    key: value
                    for key, value in asdict(model).items()
                    if key not in CONNECTION_OPTIONS
                },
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
        print_warnings()

        def job(seed: int) -> Job:
            path = folder.path if seed == run.seeds[0] else folder.path / "seeds" / str(seed)
            later_seeds = len(run.seeds) - 1 - list(run.seeds).index(seed)
            return Job(seed, Trials(folder.path / "trials" / f"seed-{seed}"), path, later_seeds)

        if folder.finished:
            if server:
                note(f"This run has finished before. To ask {server.name} anew, pass --overwrite.")
            recorded = from_record(folder.record["results"], folder.path)
            return replace(recorded, **recall(job(run.seeds[0]))) if recall else recorded
        folder.record |= {"hardware": processes.hardware(local), "credit": inputs.credit}
        if server and most_calls is not None:
            calls.announce(most_calls, server)

        def run_seed(seed: int) -> Result:
            with collect_warnings() as warnings:
                result = work(job(seed))
            return replace(result, seed=seed, warnings=warnings, run=str(job(seed).folder))

        def run_seeds(seeds: Sequence[int]) -> list[Result]:
            return list(map(run_seed, progress(seeds, "Seeds") if seeds[1:] else seeds))

        # With fewer seeds than processes, each seed's trials are shared among them instead.
        group = process_group.current()
        with ExitStack() as stack:
            precisions = folder.record.setdefault("precision", {})
            if local:
                from promptkit.models.devices import noting_precisions  # It loads torch.

                stack.enter_context(noting_precisions(precisions))
            by_seed = len(run.seeds) >= group.size
            results = group.share(run.seeds, run_seeds) if by_seed else run_seeds(run.seeds)
        group.lead(lambda: write_rows(results, folder.path))
        result = _with_warnings(over_seeds(results), warnings_so_far())
        folder.record |= {"labels_used": result.labels_used, "has_gaps": gap.is_set()}
        folder.record["results"] = replace(_with_calls(result), predictions=None).to_dict()
    return replace(result, row_results=read_rows(folder.path))
