"""Comparing a search's winner with the given prompt, on rows that shaped neither."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from promptkit.data.splits import in_turns, sample, shuffled
from promptkit.data.targets import label_ids
from promptkit.errors import OutOfCalls
from promptkit.feedback import collect_warnings, warn
from promptkit.json_types import JsonObject
from promptkit.lazy import in_blocks
from promptkit.methods.search.contest import Contest, Rows, ScoreCache
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.models import calls
from promptkit.models.backends import as_saved
from promptkit.runs.trials import Trials
from promptkit.selection.estimate import estimate
from promptkit.training.prompting import PromptPredictor

Predictors = Mapping[str, PromptPredictor]
"""By name: any "given" and "given, calibrated" prompts, and then the "winner"."""

FOLDS, _COMPARED_ROWS = 4, 200
_RAISE_THE_CAP = "Run it again with a higher cap, which pays only for the new calls."


def on_test_rows(
    setup: Setup, job: Job, contest: Contest, predictors: Predictors, test: Rows
) -> tuple[TestFields, list[JsonObject]]:
    """The winner's test fields, and each predictor's line of the result's `comparison`.

    They are scored in the saved model's precision, so that `predict` gives the same figures.
    """
    contest = replace(contest, scores=ScoreCache(as_saved(contest.scores.model), Trials(), True))
    if not (test := _affordable(contest, predictors, test, job.seed)):
        return {}, []

    def score(name: str, rows: Rows) -> TestFields:
        trials = job.trials.within(f"rival-{list(predictors).index(name)}-{len(rows)}")
        return setup.tested(trials, rows, partial(contest.log_probs, predictors[name]))

    fields, lines = score("winner", test), []
    # Scoring the given prompt costs another pass, so it is compared on a sample.
    rows = sample(test, setup.corpus.options.max_test or _COMPARED_ROWS, job.seed, "comparison")
    on = f"{len(rows)} of the test rows" if len(rows) < len(test) else "test rows"
    for name in predictors:
        with collect_warnings():  # Only the winner's are reported, above.
            lines.append({"prompt": name, "on": on, **score(name, rows).get("metrics", {})})
    return fields, lines


def _affordable(contest: Contest, predictors: Predictors, test: Rows, seed: int) -> Rows:
    """The test rows or, if the cap on calls is near, a sample that every predictor has answered."""
    prompts = {m.prompted.pvp for predictor in predictors.values() for m in predictor.members}
    if (left := calls.left()) is None or left >= 2 * len(prompts) * len(test):
        return test
    # With a separate cache, the real pass still gives its warnings. It reuses the stored replies.
    dry_run = replace(contest, scores=ScoreCache(contest.scores.model, Trials(), True))
    order, done = shuffled(range(len(test)), seed, "comparison"), []
    with suppress(OutOfCalls), collect_warnings():
        for block in in_blocks(order, 2):
            for predictor in predictors.values():
                dry_run.log_probs(predictor, [test[row] for row in block])
            done += block
    if len(done) < len(test):
        warn(f"--max-calls allowed {len(done)} of the {len(test)} test rows. {_RAISE_THE_CAP}")
    return [test[row] for row in sorted(done)]


def on_held_out_labels(
    contest: Contest, rows: Rows, search: Callable[[int, Rows], Predictors]
) -> tuple[JsonObject | None, list[JsonObject]]:
    """The winner's `estimate`, and each predictor's line of the result's `comparison`.

    `search(fold, rows)` repeats the whole search, its proposals included, on only those rows.
    """
    task, rows = contest.task, in_turns(rows)
    labels, held_out = label_ids(rows, task), dict[str, list[np.ndarray]]()
    counts = np.bincount(labels, minlength=len(task.labels))
    if counts.min() < 2:
        warn("There is no estimate, since that takes two labelled rows of each class to judge.")
        return None, []
    # Each class is cut into consecutive parts. T5 reads consecutive rows together, so most of its
    # proposals can serve again in a fold.
    rank_in_class = np.array([np.sum(labels[:row] == label) for row, label in enumerate(labels)])
    folds, scored = rank_in_class * FOLDS // counts[labels], list[int]()
    for fold in np.unique(folds).tolist():
        indices = np.flatnonzero(folds == fold).tolist()
        with suppress(OutOfCalls), collect_warnings():
            predictors = search(fold, [rows[row] for row in np.flatnonzero(folds != fold)])
            final = replace(contest, scores=replace(contest.scores, is_final=True))
            test = [rows[n] for n in indices]
            by_name = {name: final.log_probs(p, test) for name, p in predictors.items()}
            for name, log_probs in by_name.items():
                held_out.setdefault(name, []).append(log_probs)
            scored += indices
    if len(scored) < len(rows):
        warn(
            f"--max-calls allowed {len(scored)} of the {len(rows)} held-out rows. {_RAISE_THE_CAP}"
        )
    estimates = {
        name: estimate(np.concatenate(parts), labels[scored], task.labels)
        for name, parts in held_out.items()
    }
    lines = [
        {"prompt": name, "on": "held-out labels", "accuracy": figures["accuracy"]}
        for name, figures in estimates.items()
    ]
    return estimates.get("winner"), lines
