"""`promptkit advantage`."""

import gc
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from itertools import compress
from pathlib import Path
from statistics import fmean, pstdev

from promptkit import process_group
from promptkit.data.corpus import Data, Draw
from promptkit.data.datasets.curves import COLUMNS, read_curves
from promptkit.data.files.output import write_table
from promptkit.errors import InputError
from promptkit.feedback import warn, warnings_so_far
from promptkit.methods.finetune.options import CurveEffort, Curves
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, Setup, as_data, no_test_rows_left, prepare
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.stock import null_words
from promptkit.prompts.storage import pvp_to_dict
from promptkit.report.curves import plot_curves
from promptkit.runs.folder import CURVES_FILE, CURVES_PLOT, open_run
from promptkit.runs.identity import digest
from promptkit.runs.options import Run
from promptkit.runs.results import Result, from_record
from promptkit.selection.advantage import Point
from promptkit.selection.advantage import advantage as rows_ahead
from promptkit.training.options import Plan, Training

_NULL_COMPARISONS = (("prompt", "null"), ("null", "head"))


@reporting
def advantage(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    curves: Curves | str | Path | None = None,
    training: Training | None = None,
    run: Run | None = None,
) -> Result:
    """Measure what a prompt is worth in labelled rows, from learning curves with and without it.

    This is the measure of Le Scao and Rush (2021).

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts` or a `PVP`. By default, the task's first PVP.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        curves: A file of finished curves, with the columns method, size, seed and score. In Python,
            also a `Curves` that says which to train.
        training: How to fine-tune, as a `Training`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `advantage` and its `error`, both in rows, with the curves in `details`. For several
        PVPs, they are the mean and the s.d. of their advantages.

    Example:
        >>> result = advantage(curves=Curves([4, 8]), training=Training(updates=2))
        >>> len(result.details["curves"])
        8
    """
    run, training, curves = run or Run(), training or Training(), curves or Curves()
    data, prompts = as_data(data), Prompts.of(prompts)
    options = asked_as_found(Model.of(model), prompts)
    if not isinstance(curves, Curves):
        if (data, prompts, options, training) != (Data(), Prompts(), Model(), Training()):
            raise InputError("--curves trains nothing, so it takes no data, prompt or model flags.")
        return _from_file(Path(curves), run)
    if data.k is not None or data.total is not None:
        raise InputError("A curve's labels are set by --sizes. Drop --k and --total.")
    if training.method != "prompt" or training.demos:
        raise InputError("advantage compares a plain prompt with a head, so it takes no method.")
    options.require_weights("advantage")
    effort, options = CurveEffort.at(run.effort), options.fastest()
    max_test = data.max_test or effort.curve_test_rows
    setup = prepare(replace(data, max_test=max_test), prompts, first=True)
    if max_test and not data.max_test and (total := len(setup.corpus.rows("test"))) > max_test:
        warn(f"The scores are on {max_test} of the {total} test rows. Raise that with --max-test.")
    sizes = _sizes(setup, curves, effort, run.seeds[0])
    seeds = run.seeds if run.seeds[1:] else [run.seeds[0] + n for n in range(effort.curve_seeds)]

    from promptkit.methods.finetune.tuning import Tuner

    task, pvp = setup.task, setup.pvps[0]
    other_pvps = {f"prompt {number}": other for number, other in enumerate(setup.pvps[1:], 2)}
    pvps = {"head": None, "prompt": pvp, **other_pvps}
    if curves.null:
        pvps["null"] = pvp.with_label_words(null_words(task.labels))
    tuner = Tuner(task, options, training, effort)
    tuner.check(list(pvps.values()), setup.rows)

    def work(job: Job) -> Result:
        labelled = setup.with_labels(setup.corpus.draw(job.seed).test)
        # Every point is scored on the same rows: those that no point learns from.
        drawn = {row.text: row for seed in seeds for row in _draw(setup, sizes[-1], seed).labelled}
        trained = setup.having_used(list(drawn.values()), models=[options.name])
        if not (test := list(compress(labelled, ~trained.is_seen(labelled)))):
            raise InputError(no_test_rows_left(len(labelled)))

        def train_and_score(key: tuple[str, int, int]) -> float:
            method, size, seed = key
            gc.collect()
            rows = _draw(setup, size, seed).labelled
            predictor = tuner.untrained(pvps[method], rows, seed)
            predictor.fine_tune(rows, _plan(training, effort, size, method), seed)
            scored = setup.scored(test, predictor.log_probs([row.unlabelled() for row in test]))
            return scored.get("metrics", {}).get(task.metrics[0], 0.0)

        keys = [(method, size, seed) for seed in seeds for size in sizes for method in pvps]
        scores = job.trials.map("curves", keys, train_and_score)
        points = [
            Point(method, size, str(seed), score)
            for (method, size, seed), score in zip(keys, scores, strict=True)
        ]
        result = _compare(points, job.folder, task.metrics[0])
        templates = {name: other.template for name, other in other_pvps.items()}
        result = replace(result, n_test=len(test), n_seen=len(labelled) - len(test))
        return replace(result, labels_used=trained.used.count, chosen=pvp_to_dict(pvp) | templates)

    settings = {"sizes": sizes, "curve_seeds": seeds, "null": curves.null, **asdict(training)}
    single_run = replace(run, seeds=seeds[:1])  # Each seed gives points, not a separate run.
    return execute("advantage", setup, {"model": options}, settings, single_run, work, effort)


def _sizes(setup: Setup, curves: Curves, effort: CurveEffort, seed: int) -> list[int]:
    if all(row.label is None for row in setup.corpus.rows("test")):
        raise InputError("A learning curve needs labelled test rows. Name a file with --test.")
    labelled = sum(row.label is not None for row in setup.corpus.rows("train"))
    sizes = sorted(set(curves.sizes or {min(size, labelled) for size in effort.curve_sizes}))
    if sizes[-1] > labelled or len(sizes) < 2:
        raise InputError(f"There are {labelled} labelled training rows. Give smaller --sizes.")
    return sizes


def _draw(setup: Setup, size: int, seed: int) -> Draw:
    corpus = setup.seeded_corpus(seed)
    return replace(corpus, options=replace(corpus.options, total=size)).draw(seed)


def _plan(training: Training, effort: CurveEffort, row_count: int, method: str) -> Plan:
    if not effort.published:
        # A new head barely moves in so few updates at a prompt's rate, which would flatter prompts.
        rate = effort.student_rate if method == "head" else None
        return training.plan(effort.with_amounts(learning_rate=rate), row_count)
    batch_size = training.batch_size or 16
    ten_passes = min(max(10 * row_count // batch_size, 250), 2000)
    updates = ten_passes if training.updates is None else training.updates
    plan = replace(training, updates=updates, batch_size=batch_size).plan(effort, row_count)
    return replace(plan, warmup=min(1.0, 50 / max(1, updates)))


def _from_file(path: Path, run: Run) -> Result:
    rows = read_curves(path)
    identity = {"data": {"sha256": digest(rows)}, "models": {}}
    with open_run("advantage", "curves", identity, {"curves": str(path)}, run) as folder:
        if not folder.finished:
            result = _compare([Point(*row) for row in rows], folder.path, "score")
            result = replace(result, run=str(folder.path), warnings=warnings_so_far())
            folder.record |= {"labels_used": 0, "results": result.to_dict()}
    return replace(from_record(folder.record["results"], folder.path), run=str(folder.path))


def _compare(points: Sequence[Point], folder: Path, metric: str) -> Result:
    """The advantage of each curve over another. Writes the curves' table and plot in `folder`."""
    # Shorter names come first, so that "prompt 2" is before "prompt 10".
    methods = {point.method for point in points}
    names = sorted(methods, key=lambda name: (name == "null", len(name), name))
    curves = {name: [point for point in points if point.method == name] for name in names}
    prompts = [name for name in names if name.startswith("prompt")]
    comparisons = {
        f"{method} over {baseline}": rows_ahead(curves[method], curves[baseline])
        for method, baseline in [*((name, "head") for name in prompts), *_NULL_COMPARISONS]
        if method in curves and baseline in curves
    }
    over_head = [comparisons[f"{name} over head"] for name in prompts]
    overall, advantages = over_head[0], [comparison.rows for comparison in over_head]
    if len(over_head) > 1:
        overall = replace(overall, rows=fmean(advantages), error=pstdev(advantages))
    if any(comparison.window is None for comparison in over_head):
        warn("The curves never reach the same score, so the advantage is only a bound. Add sizes.")
    if overall.error is None:
        warn("There is no error to give: that takes two seeds of each method.")

    def write() -> None:
        rows = [dict(zip(COLUMNS, astuple(point), strict=True)) for point in points]
        write_table(folder / CURVES_FILE, rows)
        plot_curves(folder / CURVES_PLOT, curves, overall, metric)

    process_group.current().lead(write)
    details = {
        "metric": metric,
        "comparisons": {name: asdict(comparison) for name, comparison in comparisons.items()},
        "curves": list(map(asdict, points)),
        "plot": str(folder / CURVES_PLOT),
    }
    return Result(0, advantage=overall.rows, error=overall.error, details=details)
