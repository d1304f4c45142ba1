"""Comparing a search's winner with the given prompt, on rows that shaped neither."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from promptkit.data.splits import in_turns, sample, shuffled
from promptkit.data.targets import label_ids, predicted_mask, targets
from promptkit.errors import RAISE_THE_CAP, OutOfCalls
from promptkit.feedback import collect_warnings, progress, warn
from promptkit.json_types import JsonObject
from promptkit.lazy import in_blocks
from promptkit.methods.search.contest import Contest, Rows, ScoreCache
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.models import calls
from promptkit.models.backends import as_saved
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection.estimate import estimate
from promptkit.selection.paired import Gain, paired_gain
from promptkit.training.prompting import PromptPredictor

Predictors = Mapping[str, PromptPredictor]
"""By name: any "given" and "given, calibrated" prompts, and then the "winner"."""

FOLDS, _COMPARED_ROWS = 4, 200


def on_test_rows(
    setup: Setup, job: Job, contest: Contest, predictors: Predictors, test: Rows
) -> tuple[TestFields, JsonObject]:
    """The winner's test fields, and the `comparison` and the `gain` for the result's details.

    They are scored in the saved model's precision, so that `predict` gives the same figures.
    """
    contest = replace(contest, scores=ScoreCache(as_saved(contest.scores.model), Trials(), True))
    if not (test := _affordable(contest, predictors, test, job.seed)):
        return {}, {}

    def log_probs(name: str, rows: Rows) -> np.ndarray:
        trials = job.trials.within(f"rival-{list(predictors).index(name)}-{len(rows)}")
        blind = [row.unlabelled() for row in rows]
        return trials.scores("test", blind, partial(contest.log_probs, predictors[name]))

    fields = setup.scored(test, log_probs("winner", test))
    # Scoring the given prompt costs another pass, so it is compared on a sample.
    rows = sample(test, setup.corpus.options.max_test or _COMPARED_ROWS, job.seed, "comparison")
    on = f"{len(rows)} of the test rows" if len(rows) < len(test) else "test rows"
    with collect_warnings():  # Only the winner's are reported, above.
        by_name = {name: log_probs(name, rows) for name in predictors}
        lines = [
            {"prompt": name, "on": on, **setup.scored(rows, scores).get("metrics", {})}
            for name, scores in by_name.items()
        ]
        gain = _gain(by_name, rows, setup.task, setup.is_seen(rows))
    return fields, {"comparison": lines, "gain": gain}


def _gain(
    log_probs: Mapping[str, np.ndarray], rows: Rows, task: Task, seen: np.ndarray | bool = False
) -> Gain | None:
    """The winner's lead in accuracy over the given prompt, on the rows that both are scored on."""
    if "given" not in log_probs or task.range or task.multi_label:
        return None
    pair, gold = np.stack([log_probs["winner"], log_probs["given"]]), targets(rows, task)
    scored = ~(np.isnan(pair).any(axis=(0, 2)) | seen)
    after, before = ((predicted_mask(side, False) * gold).sum(axis=1)[scored] for side in pair)
    return paired_gain(after, before) if scored.any() else None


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
        warn(f"--max-calls allowed {len(done)} of the {len(test)} test rows. {RAISE_THE_CAP}")
    return [test[row] for row in sorted(done)]


def on_held_out_labels(
    contest: Contest, rows: Rows, search: Callable[[int, Rows], Predictors]
) -> tuple[JsonObject | None, JsonObject]:
    """The winner's `estimate`, and the `comparison` and the `gain` for the result's details.

    `search(fold, rows)` repeats the whole search, its proposals included, on only those rows.
    """
    task, rows = contest.task, in_turns(rows)
    labels, held_out = label_ids(rows, task), dict[str, list[np.ndarray]]()
    counts = np.bincount(labels, minlength=len(task.labels))
    if counts.min() < 2:
        warn("There is no estimate, since that takes two labelled rows of each class to judge.")
        return None, {}
    # Each class is cut into consecutive parts. T5 reads consecutive rows together, so most of its
    # proposals can serve again in a fold.
    rank_in_class = np.array([np.sum(labels[:row] == label) for row, label in enumerate(labels)])
    folds, scored = rank_in_class * FOLDS // counts[labels], list[int]()
    for fold in progress(np.unique(folds).tolist(), "Searching again on folds"):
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
        warn(f"--max-calls allowed {len(scored)} of the {len(rows)} held-out rows. {RAISE_THE_CAP}")
    pooled = {name: np.concatenate(parts) for name, parts in held_out.items()}
    estimates = {name: estimate(pooled[name], labels[scored], task.labels) for name in pooled}
    lines = [
        {"prompt": name, "on": "held-out labels", "accuracy": figures["accuracy"]}
        for name, figures in estimates.items()
    ]
    gain = _gain(pooled, [rows[n] for n in scored], task)
    return estimates.get("winner"), {"comparison": lines, "gain": gain}
