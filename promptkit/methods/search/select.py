"""`promptkit select`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from promptkit.data.corpus import Data
from promptkit.data.datasets.facts import load_facts
from promptkit.data.metrics import load_metrics
from promptkit.data.splits import sample
from promptkit.feedback import progress, warn
from promptkit.methods.search.options import SearchEffort, Selection
from promptkit.methods.search.searching import listing
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike, Setup, as_data, prepare, with_prompts
from promptkit.models.options import IN_CONTEXT_LENGTH, Model
from promptkit.prompts import facts
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def select(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    selection: Selection | None = None,
    run: Run | None = None,
) -> Result:
    """Rank given PVPs and training settings from the few labels.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        selection: The learner and the criterion, as a `Selection`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `candidates`, best first. With test rows, `details["hindsight"]` says how each one did.

    Example:
        >>> ranked = select(Data(task="demo", k=4))
        >>> ranked.labels_used, ranked.chosen == ranked.candidates[0]
        (8, True)
    """
    run, options, selection = run or Run(), Model.of(model), selection or Selection()
    setup, effort = _prepare(as_data(data), Prompts.of(prompts)), SearchEffort.at(run.effort)
    setup.require_labels(run.seeds[0])

    from promptkit.methods.search import learners
    from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranker
    from promptkit.models.local.language_model import DEFAULT_LENGTH, LanguageModel

    in_context = selection.learner == "in-context"
    scorer = LanguageModel(options, IN_CONTEXT_LENGTH if in_context else DEFAULT_LENGTH)
    for pvp in setup.pvps:
        learners.Frozen(scorer, setup.task, 0).prompted(learners.Candidate(pvp)).check(setup.rows)

    def work(job: Job) -> Result:
        draw, task = setup.draw(job.seed), setup.task
        rows, plans = draw.labelled, selection.plans(effort, len(draw.labelled))
        candidates = [learners.Candidate(pvp, plan) for pvp in setup.pvps for plan in plans]
        schedule = selection.schedule(rows, len(task.classes or task.labels), effort, job.seed)
        if selection.learner == "frozen":
            warn(FROZEN_CAVEAT)
        survivors = effort.screened if selection.learner == "frozen" else 2
        ranking = Ranker(scorer, task, rows, job.trials, job.seed).race(
            selection.learner,
            candidates,
            schedule,
            survivors if selection.halving else len(candidates),
        )
        pvps, behind = [c.pvp for c in candidates], setup.written_labels_behind(rows)
        listed = listing(job, pvps, ["given"] * len(pvps), ranking, rows, behind)
        for entry, ranked in zip(listed, ranking, strict=True):
            if plan := candidates[ranked.candidate].plan:
                entry["training"] = plan.summary()
        result = Result(
            setup.labels_used(rows),
            chosen=dict(listed[0]),
            candidates=listed,
            details={"pvps_file": str(job.pvps_path)},
        )

        test = draw.test
        if task.open_vocabulary and "test" not in setup.corpus.tables:
            test = sample(draw.hidden, setup.corpus.options.max_test, job.seed, "test")
        learner = learners.LEARNERS[selection.learner](scorer, task, job.seed)
        scores = [
            setup.tested(
                job.trials.within(f"hindsight-{ranked.candidate}"),
                test,
                partial(learner.log_probs, candidates[ranked.candidate], rows),
            )
            for ranked in progress(ranking, "Hindsight")
        ]
        return _with_hindsight(result, scores, task.metrics[0]) if scores[0] else result

    return execute("select", setup, {"model": options}, asdict(selection), run, work, effort)


def _prepare(data: Data, prompts: Prompts) -> Setup:
    given = prompts.given()
    if given and given[0].own_labels == list(facts.WORDS):
        setup = Setup(load_facts(data), [], load_metrics(facts.TASK))
        return with_prompts(setup, prompts, given)
    return prepare(data, prompts)


def _with_hindsight(result: Result, scores: Sequence[dict[str, Any]], metric: str) -> Result:
    """How each candidate, best-ranked first, did on the test rows. The ranking never saw this."""
    each = [score.get("metrics", {}).get(metric) for score in scores]
    known = [value for value in each if value is not None]
    if missing := len(each) - len(known):
        warn(f"Hindsight leaves out {missing} of {len(each)} candidates, which have no {metric}.")
    if each[0] is None:
        return replace(result, **scores[0])
    hindsight = {
        "metric": metric,
        "worst": min(known),
        "mean": fmean(known),
        "best": max(known),
        "chosen": each[0],
        "regret": max(known) - each[0],
        "candidates": each,
    }
    return replace(result, details={**(result.details or {}), "hindsight": hindsight}, **scores[0])
