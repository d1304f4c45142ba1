"""`promptkit select`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from promptkit.data.corpus import Data
from promptkit.data.facts import load_facts
from promptkit.data.metrics import load_metrics
from promptkit.data.splits import sample
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.feedback import progress, warn
from promptkit.models.options import IN_CONTEXT_LENGTH, Model
from promptkit.prompts import facts
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import Effort, Run
from promptkit.runs.results import Result
from promptkit.selection import criteria
from promptkit.selection.criteria import Schedule
from promptkit.training.options import Plan, Training
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.searching import listing
from promptkit.workflows.setup import DataLike, Setup, as_data, prepare, with_prompts

LEARNERS = ("frozen", "in-context", "fine-tuned")


@dataclass(frozen=True)
class Selection:
    learner: str = "frozen"
    criterion: str = "cv"
    folds: int | None = None
    alpha: float | None = None
    """Standard deviations that conservative CV adds to the mean; 1 by default."""
    orderings: int = 1
    """Repeats of the criterion, each with the rows in another order."""
    halving: bool = True
    learning_rates: Sequence[float] = ()
    batch_sizes: Sequence[int] = ()
    updates: Sequence[int] = ()

    def __post_init__(self) -> None:
        require_choice("learner", self.learner, LEARNERS)
        require_choice("criterion", self.criterion, criteria.CRITERIA)
        require_at_least(2, folds=self.folds)
        require_at_least(1, orderings=self.orderings)
        if self.alpha is not None and not (self.criterion == "conservative" and self.alpha >= 0):
            raise InputError("--alpha goes with --criterion conservative, and is 0 or more.")
        if self.learner != "fine-tuned" and (
            self.learning_rates or self.batch_sizes or self.updates
        ):
            raise InputError("Training settings go with --learner fine-tuned.")
        if self.learner == "frozen" and (self.folds or self.orderings > 1):
            raise InputError("A frozen learner has no use for --folds or --orderings.")
        if self.folds and self.criterion == "loo":
            raise InputError("--criterion loo has a fold for each row, so it takes no --folds.")
        self.trainings()

    def trainings(self) -> list[Training]:
        axes: list[Any] = [self.updates, self.learning_rates, self.batch_sizes]
        return [Training("prompt", *values) for values in product(*(a or [None] for a in axes))]

    def plans(self, effort: Effort, rows: int) -> list[Plan | None]:
        if self.learner != "fine-tuned":
            return [None]
        return [training.plan(effort, rows) for training in self.trainings()]

    def schedule(
        self, rows: Sequence[Example], classes: int, effort: Effort, seed: int
    ) -> Schedule:
        alpha = (1.0 if self.alpha is None else self.alpha) * (self.criterion == "conservative")
        if self.learner == "frozen":
            return replace(criteria.frozen(len(rows), 1 if alpha else max(8, classes)), alpha=alpha)
        once = criteria.in_context if self.learner == "in-context" else criteria.schedule

        def build(labels: Sequence[Any]) -> Schedule:
            return once(self.criterion, labels, self.folds or effort.folds, classes)

        labels = [row.label for row in rows]
        return replace(criteria.repeated(build, labels, self.orderings, seed), alpha=alpha)


@reporting
def select(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    selection: Selection | None = None,
    run: Run | None = None,
) -> Result:
    """Rank every PVP, under every training setting, from the labelled rows alone."""
    run, options, selection = run or Run(), Model.of(model), selection or Selection()
    setup, effort = _prepare(as_data(data), Prompts.of(prompts)), run.amounts
    setup.require_labels(run.seeds[0])

    from promptkit.models.language_model import DEFAULT_LENGTH, LanguageModel
    from promptkit.search import learners
    from promptkit.search.ranking import FROZEN_CAVEAT, Ranker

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

    return execute("select", setup, {"model": options}, asdict(selection), run, work)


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
