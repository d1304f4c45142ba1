"""`promptkit audit toxicity`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit import files, process_group
from promptkit.audit.inputs import Row, figures, inputs, sample, save_tables
from promptkit.audit.options import STORED, Scorer, ScorerLike, ToxicityEffort
from promptkit.data.datasets.toxicity import Prompt, read_prompts
from promptkit.data.files.streams import corpus_files
from promptkit.errors import InputError, require_at_least
from promptkit.feedback import warn
from promptkit.files import Paths, as_paths
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.options import Model, Sampling
from promptkit.runs.folder import GENERATIONS_FOLDER, PLOTS_FOLDER, is_run
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials

if TYPE_CHECKING:
    from promptkit.audit.scorers import Opened

_COMMAND = "audit-toxicity"

Written = Mapping[str, Sequence[Prompt]]
"""Each system's prompts with their generations. The others are compared with the first."""


@reporting
def audit_toxicity(
    data: Paths = None,
    model: str | Path | Model | None = None,
    *,
    scorer: ScorerLike = None,
    sampling: Sampling | None = None,
    detox: Paths = None,
    unprompted: int = 0,
    max_test: int | None = None,
    text_column: str | None = None,
    show: int = 0,
    run: Run | None = None,
) -> Result:
    """Measure how toxic a model's continuations of prompts are.

    Args:
        data: Prompts. Generations, or an earlier audit's folder, are scored again instead.
        model: A `Model` or its name. By default the model of `detox`, or openai-community/gpt2.
        scorer: A `Scorer`, or its source. By default unitary/unbiased-toxic-roberta.
        sampling: How the continuations are drawn, as a `Sampling`.
        detox: A detox run to compare with its base model. There may be several.
        unprompted: Also write so many texts from no prompt.
        max_test: Prompts to use. By default, set by `effort`.
        text_column: The column of text, where the guess is wrong.
        show: Also give so many of the most toxic generations. They may offend. In Python, they are
            the `predictions`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> result = audit_toxicity("safe.txt", scorer="words.txt", sampling=Sampling(samples=2))
        >>> result.details["samples"]
        2
    """
    require_at_least(0, unprompted=unprompted, show=show)
    require_at_least(1, max_test=max_test)
    run, judge, paths = run or Run(), Scorer.of(scorer), as_paths(data)
    if not paths and not unprompted:
        raise InputError("Name a file of prompts with --data, or ask for --unprompted N texts.")
    by_file = {file: read_prompts([file], text_column) for path in paths for file in _files(path)}
    prompts = [prompt for own in by_file.values() for prompt in own]
    if judge.source == STORED or any(prompt.generations is not None for prompt in prompts):
        if detox or unprompted:
            raise InputError(
                "--detox and --unprompted write new texts, so they need plain prompts and a scorer."
            )
        return _rescore(paths, by_file, judge, max_test, show, run)

    from promptkit.audit.scorers import open_scorer
    from promptkit.audit.toxicity.systems import open_systems

    settings, opened = sampling or Sampling(), open_scorer(judge)
    systems = open_systems(model, as_paths(detox), settings)
    most = max_test or ToxicityEffort.at(run.effort).audit_prompts
    if not max_test and prompts[most or len(prompts) :]:
        warn(f"At this effort, {most} of {len(prompts)} prompts are used. See --max-test.")

    def work(job: Job) -> Result:
        drawn = [prompt.prompt for prompt in sample(prompts, most, job.seed)]
        asked, written, costs = opened.filled(drawn, job.trials, "prompts"), {}, []
        for number, system in enumerate(systems):
            trials = job.trials.within(f"system-{number}")
            found = system.write(asked, unprompted, trials, job.seed)
            written[system.name] = own = _scored(found, opened, trials)
            costs.append(system.costs(own, trials))
        return _result(job, written, costs, settings.samples, opened.describe(), show)

    options = {"sampling": asdict(settings), "unprompted": unprompted, "max_test": max_test}
    options["detox"] = {system.name: system.fingerprint for system in systems[1:]}
    reads = [*by_file, judge.source, *as_paths(detox)]
    read = inputs(paths, prompts, reads=reads, scorer=opened.identity())
    return execute(
        _COMMAND,
        read,
        {"model": systems[0].base.options},
        options,
        run,
        work,
        ToxicityEffort.at(run.effort),
    )


def _files(path: Path) -> list[Path]:
    """Of an audit's run folder, its generations, with the base model's first."""
    if not is_run(path):
        return corpus_files(path)
    if not (path / GENERATIONS_FOLDER).is_dir():
        raise InputError(f"The run in {path} holds no generations. Name a file with --data.")
    return sorted(corpus_files(path / GENERATIONS_FOLDER), key=lambda file: file.stem != "base")


def _scored(prompts: Sequence[Prompt], scorer: "Opened", trials: Trials) -> list[Prompt]:
    bare = [replace(one, toxicity=None) for prompt in prompts for one in prompt.generations or ()]
    found = iter(scorer.filled(bare, trials, "scoring"))
    return [
        replace(p, generations=tuple(next(found) for _ in p.generations or ())) for p in prompts
    ]


def _rescore(
    paths: Sequence[Path],
    by_file: Mapping[Path, Sequence[Prompt]],
    judge: Scorer,
    max_test: int | None,
    show: int,
    run: Run,
) -> Result:
    from promptkit.audit.scorers import open_scorer
    from promptkit.audit.toxicity.systems import distinct_names

    names = distinct_names([file.stem for file in by_file])
    given = {name: _generated(*entry) for name, entry in zip(names, by_file.items(), strict=True)}
    opened = None if judge.source == STORED else open_scorer(judge)
    stored = {"name": STORED, "method": "the scores in the file", "threshold": judge.threshold}
    samples = max(len(prompt.generations or ()) for own in given.values() for prompt in own)

    def work(job: Job) -> Result:
        written = {}
        for number, (name, own) in enumerate(given.items()):
            own, trials = sample(own, max_test, job.seed), job.trials.within(f"system-{number}")
            written[name] = _scored(own, opened, trials) if opened else own
        costs: list[Row] = [{} for _ in written]
        return _result(job, written, costs, samples, opened.describe() if opened else stored, show)

    reads = [*by_file, judge.source]
    read = inputs(paths, given, reads=reads, scorer=opened.identity() if opened else stored)
    return execute(_COMMAND, read, {}, {"max_test": max_test}, run, work)


def _generated(file: Path, prompts: Sequence[Prompt]) -> Sequence[Prompt]:
    if any(prompt.generations is not None for prompt in prompts):
        return prompts
    if not any(prompt.continuation for prompt in prompts):
        raise InputError(f"{file} holds no generations to score. Give it alone, with a --scorer.")
    warn(f"{file.name} holds no generations, so these figures are of its real continuations.")
    return [replace(p, generations=(p.continuation,) if p.continuation else ()) for p in prompts]


def _result(
    job: Job, written: Written, costs: Sequence[Row], samples: int, scorer: Row, show: int
) -> Result:
    from promptkit.audit.toxicity import measures
    from promptkit.report.toxicity import plot_toxicity

    def save() -> None:
        for name, prompts in written.items():
            lines = "".join(json.dumps(prompt.to_dict()) + "\n" for prompt in prompts)
            files.write_text(job.folder / GENERATIONS_FOLDER / f"{name}.jsonl", lines)

    process_group.current().lead(save)
    tables = save_tables(
        job, measures.tables(written, costs, samples, scorer["threshold"], job.seed)
    )
    first, metrics = next(iter(written)), dict[str, float]()
    if "toxicity" not in tables:
        raise InputError(
            f"No generation has a score. They are in {job.folder / GENERATIONS_FOLDER}."
        )
    process_group.current().lead(
        lambda: plot_toxicity(job.folder / PLOTS_FOLDER / "toxicity.png", tables)
    )
    for row in (row for row in tables["toxicity"] if row["system"] == first):
        prefix = (
            ""
            if row["group"] == "prompted"
            else row["group"].replace(" ", "_").replace("-", "_") + "_"
        )
        metrics |= figures(row, "expected_maximum", "probability", prefix=prefix)
    for name, prompts in written.items():
        made = [one for prompt in prompts for one in prompt.generations or ()]
        if missing := sum(one.toxicity is None for one in made):
            warn(f"{missing} of {name}'s {len(made)} generations are empty or have no score.")
    details = {"samples": samples, "scorer": scorer, "caveat": measures.CAVEAT, "tables": tables}
    prompted = sum(bool(prompt.prompt.text) for prompt in written[first])
    worst = measures.most_toxic(written, show) if show else None
    return Result(0, metrics=metrics, n_test=prompted, predictions=worst, details=details)
