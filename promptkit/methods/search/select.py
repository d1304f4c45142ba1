"""Ranking given PVPs and training settings, and what the test rows say in hindsight."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any

from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.feedback import progress, warn
from promptkit.methods.search import learners
from promptkit.methods.search.helpful_names import without_helpful_names
from promptkit.methods.search.options import SearchEffort, SelectEffort, Selection
from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranker
from promptkit.methods.search.searching import (
    Searching,
    can_calibrate,
    listing,
    most_calls,
    open_checked,
)
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import open_model
from promptkit.models.capabilities import ScoresSlots, Tunable
from promptkit.models.options import DEFAULT_LENGTH, IN_CONTEXT_LENGTH, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.objectives import check_adapet


def rank(setup: Setup, options: Model, selection: Selection, run: Run) -> Result:
    if selection.uhn:
        if not setup.task.open_vocabulary:
            raise InputError("--uhn is for LAMA's facts, with prompts that have [X] and [Y].")
        setup = replace(setup, corpus=without_helpful_names(setup.corpus))
    if selection.calibrate:
        return _calibrated(setup, options, selection, run)
    effort = SelectEffort.at(run.effort)
    need = Tunable if selection.learner == "fine-tuned" else ScoresSlots
    length = IN_CONTEXT_LENGTH if selection.learner == "in-context" else DEFAULT_LENGTH
    scorer = open_model(options, need, f"select --learner {selection.learner}", length)
    for pvp in setup.pvps:
        prompted: Any = learners.Frozen(scorer, setup.task, 0).prompted(learners.Candidate(pvp))
        prompted.check(setup.rows)
        if selection.mask_rates:
            check_adapet(prompted, bool(setup.task.range or setup.task.open_vocabulary))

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
        listed = listing(job, setup, [(c.pvp, "given") for c in candidates], ranking, rows)
        for entry, ranked in zip(listed, ranking, strict=True):
            if plan := candidates[ranked.candidate].plan:
                entry["training"] = plan.summary()
        spent = setup.having_used(rows, models=[options.name])
        result = Result(
            spent.used.count,
            chosen=dict(listed[0]),
            candidates=listed,
            details={"pvps_file": str(job.pvps_path)},
        )

        test = draw.test
        if task.open_vocabulary and "test" not in setup.corpus.tables:
            test = sample(draw.hidden, setup.corpus.options.max_test, job.seed, "test")
        learner = learners.LEARNERS[selection.learner](scorer, task, job.seed)
        scores = [
            spent.tested(
                job.trials.within(f"hindsight-{ranked.candidate}"),
                test,
                partial(learner.log_probs, candidates[ranked.candidate], rows),
            )
            for ranked in progress(ranking, "Hindsight")
        ]
        return _with_hindsight(result, scores, task.metrics[0]) if scores[0] else result

    draw = setup.corpus.draw(run.seeds[0])
    most = (
        len(run.seeds)
        * len(setup.pvps)
        * (selection.orderings * len(draw.labelled) + len(draw.test))
    )
    return execute(
        "select", setup, {"model": options}, asdict(selection), run, work, effort, most_calls=most
    )


def _calibrated(setup: Setup, options: Model, selection: Selection, run: Run) -> Result:
    """A search that proposes nothing."""
    if not can_calibrate(setup):
        raise InputError("--calibrate needs classes with fixed label words.")
    screened = None if selection.halving else len(setup.pvps)
    effort = SearchEffort.at(run.effort, published=False, finalists=0, screened=screened)
    model = open_checked(options, ScoresSlots, "select", setup, setup.pvps)

    def work(job: Job) -> Result:
        searching = Searching.start(setup, job, model, effort, selection.criterion)
        return searching.result(lambda ranker: [(pvp, "given") for pvp in setup.pvps])

    most = most_calls(setup, effort, run, len(setup.pvps))
    return execute(
        "select", setup, {"model": options}, asdict(selection), run, work, effort, most_calls=most
    )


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
