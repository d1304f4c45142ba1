"""Whether a search helped: its winner beside the given prompt, on rows that shaped neither."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from promptkit.data.splits import in_turns, sample, shuffled
from promptkit.data.targets import label_ids
from promptkit.errors import OutOfCalls
from promptkit.feedback import collect_warnings, warn
from promptkit.lazy import in_blocks
from promptkit.methods.search.contest import Contest, Rows, Scores
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import as_saved
from promptkit.models.served import calls
from promptkit.runs.trials import Trials
from promptkit.selection.estimate import estimate
from promptkit.training.prompting import PromptPredictor

Rivals = Mapping[str, PromptPredictor]
"""The "winner", after the "given" prompt if there is one."""

FOLDS, _COMPARED_ROWS = 4, 200
_RAISE_THE_CAP = "Run it again with a higher cap, which pays only for the new calls."


def on_test_rows(
    setup: Setup, job: Job, contest: Contest, rivals: Rivals, test: Rows
) -> dict[str, Any]:
    """A result's test fields, with the `comparison` of the rivals.

    They are scored in the saved model's precision, so that `predict` gives these very figures.
    """
    contest = replace(contest, scores=Scores(as_saved(contest.scores.model), Trials(), True))
    if not (test := _affordable(contest, rivals, test, job.seed)):
        return {}

    def tested(name: str, rows: Rows) -> dict[str, Any]:
        trials = job.trials.within(f"rival-{list(rivals).index(name)}-{len(rows)}")
        return setup.tested(trials, rows, partial(contest.log_probs, rivals[name]))

    scored, lines = tested("winner", test), []
    # The given prompt costs one more pass, which a sample keeps small beside the search.
    some = sample(test, setup.corpus.options.max_test or _COMPARED_ROWS, job.seed, "comparison")
    on = f"{len(some)} of the test rows" if len(some) < len(test) else "test rows"
    for name in rivals:
        with collect_warnings():  # Only the winner's are news.
            metrics = tested(name, some).get("metrics")
        lines.append({"prompt": name, "on": on, **(metrics or {})})
    return {"comparison": lines, **scored}


def _affordable(contest: Contest, rivals: Rivals, test: Rows, seed: int) -> Rows:
    """The test rows or, if the cap on calls is near, a sample that every rival has answered."""
    prompts = {member.prompted.pvp for rival in rivals.values() for member in rival.members}
    if (left := calls.left()) is None or left >= 2 * len(prompts) * len(test):
        return test
    # A table of its own, so that the final one gives its warnings. The replies are stored.
    trying = replace(contest, scores=Scores(contest.scores.model, Trials(), True))
    order, done = shuffled(range(len(test)), seed, "comparison"), []
    with suppress(OutOfCalls), collect_warnings():
        for block in in_blocks(order, 2):
            for rival in rivals.values():
                trying.log_probs(rival, [test[row] for row in block])
            done += block
    if len(done) < len(test):
        warn(f"--max-calls allowed {len(done)} of the {len(test)} test rows. {_RAISE_THE_CAP}")
    return [test[row] for row in sorted(done)]


def on_held_out_labels(
    contest: Contest, rows: Rows, search: Callable[[int, Rows], Rivals]
) -> dict[str, Any]:
    """A result's `estimate`, with the `comparison` of the rivals.

    `search(fold, rows)` repeats the whole search, its proposals included, on only those rows.
    """
    task, rows = contest.task, in_turns(rows)
    labels, held_out = label_ids(rows, task), dict[str, list[np.ndarray]]()
    counts = np.bincount(labels, minlength=len(task.labels))
    if counts.min() < 2:
        warn("There is no estimate, since that takes two labelled rows of each class to judge.")
        return {}
    # Each class is cut into consecutive parts. T5 reads consecutive rows together, so most of its
    # proposals can serve again in a fold.
    turns = np.array([np.sum(labels[:row] == label) for row, label in enumerate(labels)])
    folds, scored = turns * FOLDS // counts[labels], list[int]()
    for fold in np.unique(folds).tolist():
        inside = np.flatnonzero(folds == fold).tolist()
        with suppress(OutOfCalls), collect_warnings():
            rivals = search(fold, [rows[row] for row in np.flatnonzero(folds != fold)])
            final = replace(contest, scores=replace(contest.scores, is_final=True))
            found = {
                name: final.log_probs(rivals[name], [rows[n] for n in inside]) for name in rivals
            }
            for name, log_probs in found.items():
                held_out.setdefault(name, []).append(log_probs)
            scored += inside
    if len(scored) < len(rows):
        warn(
            f"--max-calls allowed {len(scored)} of the {len(rows)} held-out rows. {_RAISE_THE_CAP}"
        )
    each = {
        name: estimate(np.concatenate(parts), labels[scored], task.labels)
        for name, parts in held_out.items()
    }
    lines = [
        {"prompt": name, "on": "held-out labels", "accuracy": figures["accuracy"]}
        for name, figures in each.items()
    ]
    return {"comparison": lines, "estimate": each.get("winner")}
