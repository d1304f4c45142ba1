"""Ranking given PVPs and training settings, then scoring them all on any test rows."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean

from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.feedback import progress, warn
from promptkit.methods.search import learners, searching
from promptkit.methods.search.options import SearchEffort, SelectEffort, Selection
from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranker
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots, Tunable, is_local
from promptkit.models.options import DEFAULT_LENGTH, IN_CONTEXT_LENGTH, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


def rank(setup: Setup, options: Model, selection: Selection, run: Run) -> Result:
    if selection.uhn:
        from promptkit.methods.search.helpful_names import without_helpful_names

        if not setup.task.open_vocabulary:
            raise InputError("--uhn is for LAMA's facts, with prompts that have [X] and [Y].")
        setup = replace(setup, corpus=without_helpful_names(setup.corpus))
    if selection.calibrate:
        return _calibrated(setup, options, selection, run)
    effort = SelectEffort.at(run.effort)
    need = Tunable if selection.learner == "fine-tuned" else ScoresSlots
    length = IN_CONTEXT_LENGTH if selection.learner == "in-context" else DEFAULT_LENGTH
    model = open_model(options, need, f"select --learner {selection.learner}", length)
    assert isinstance(model, ScoresSlots)
    for pvp in setup.pvps:
        learners.Frozen(model, setup.task, 0).prompted(learners.Candidate(pvp)).check(setup.rows)
        if selection.mask_rates and is_local(model):
            from promptkit.training.objectives import check_adapet

            check_adapet(ask(model, pvp), bool(setup.task.range or setup.task.open_vocabulary))

    def work(job: Job) -> Result:
        draw, task = setup.draw(job.seed), setup.task
        rows, plans = draw.labelled, selection.plans(effort, len(draw.labelled))
        candidates = [learners.Candidate(pvp, plan) for pvp in setup.pvps for plan in plans]
        schedule = selection.schedule(rows, len(task.classes or task.labels), effort, job.seed)
        if selection.learner == "frozen":
            warn(FROZEN_CAVEAT)
        survivors = effort.screened if selection.learner == "frozen" else 2
        survivors = survivors if selection.halving else len(candidates)
        ranker = Ranker(model, task, rows, job.trials, job.seed)
        ranking = ranker.rank(selection.learner, candidates, schedule, survivors)
        given = [(candidate.pvp, "given") for candidate in candidates]
        entries = searching.list_candidates(job, setup, given, ranking, rows)
        for entry, ranked in zip(entries, ranking, strict=True):
            if plan := candidates[ranked.candidate].plan:
                entry["training"] = plan.summary()
        final = setup.having_used(rows, models=[options.name])
        chosen, details = dict(entries[0]), {"pvps_file": str(job.pvps_path)}
        result = Result(final.used.count, chosen=chosen, candidates=entries, details=details)

        test = draw.test
        if task.open_vocabulary and "test" not in setup.corpus.tables:
            test = sample(draw.hidden, setup.corpus.options.max_test, job.seed, "test")
        learner = learners.LEARNERS[selection.learner](model, task, job.seed)
        scores = []
        for ranked in progress(ranking, "Hindsight"):
            scorer = partial(learner.log_probs, candidates[ranked.candidate], rows)
            trials = job.trials.within(f"hindsight-{ranked.candidate}")
            scores.append(final.tested(trials, test, scorer))
            if scores[1:]:  # Only the winner's rows are kept.
                scores[-1].pop("row_results", None)
        return _with_hindsight(result, scores, task.metrics[0]) if scores[0] else result

    draw = setup.corpus.draw(run.seeds[0])
    rows_scored = selection.orderings * len(draw.labelled) + len(draw.test)
    calls, models = len(run.seeds) * len(setup.pvps) * rows_scored, {"model": options}
    return execute("select", setup, models, asdict(selection), run, work, effort, most_calls=calls)


def _calibrated(setup: Setup, options: Model, selection: Selection, run: Run) -> Result:
    """`select --calibrate`, which is a search whose only candidates are the given PVPs."""
    if not searching.can_calibrate(setup):
        raise InputError("--calibrate needs classes with fixed label words.")
    screened = None if selection.halving else len(setup.pvps)
    effort = SearchEffort.at(run.effort, published=False, finalists=0, screened=screened)
    model = searching.open_checked(options, "select", setup, setup.pvps)

    def work(job: Job) -> Result:
        search = searching.Searching.start(setup, job, model, effort, selection.criterion)
        return search.result(lambda ranker: [(pvp, "given") for pvp in setup.pvps])

    calls, models = searching.most_calls(setup, effort, run, len(setup.pvps)), {"model": options}
    return execute("select", setup, models, asdict(selection), run, work, effort, most_calls=calls)


def _with_hindsight(result: Result, scores: Sequence[TestFields], metric: str) -> Result:
    """Add each candidate's test score, in ranked order. The ranking never saw these scores."""
    values = [score.get("metrics", {}).get(metric) for score in scores]
    defined = [value for value in values if value is not None]
    if missing := len(values) - len(defined):
        warn(f"Hindsight leaves out {missing} of {len(values)} candidates, which have no {metric}.")
    if values[0] is None:
        return replace(result, **scores[0])
    hindsight = {
        "metric": metric,
        "worst": min(defined),
        "mean": fmean(defined),
        "best": max(defined),
        "chosen": values[0],
        "regret": max(defined) - values[0],
        "candidates": values,
    }
    return replace(result, details={**(result.details or {}), "hindsight": hindsight}, **scores[0])
