"""Warnings that a saved model predicts few of the classes, or little of what its teachers do.

None of them reads a test label.
"""

from collections.abc import Sequence

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.data.targets import answered
from promptkit.errors import listed
from promptkit.feedback import collect_warnings, warn
from promptkit.methods.shared.setup import Scorer
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials

_LEAST_ROWS, _ROWS_A_CLASS = 64, 8
_ENOUGH_AGREEMENT = 0.8


def check(task: Task, trials: Trials, rows: Sequence[Example], saved: Scorer, advice: str) -> None:
    """Warn if the model has collapsed on a sample of its labelled rows, or else of its pool."""
    sample = in_turns(rows)[: _sample_size(task)]
    if task.range or not task.classes or not sample:
        return
    answers = _answers(task, trials, "check", sample, saved)
    asked = [row for row, answer in zip(sample, answers, strict=True) if answer]
    if classes := len({row.label for row in asked} - {None}):
        _warn_if_few(answers, classes, "labelled rows", advice)
    else:
        check_answers(task, list(filter(None, answers)), advice)


def check_answers(task: Task, answers: Sequence[str], advice: str) -> None:
    """The same for rows whose classes are unknown, if they are enough to hold every class."""
    if task.classes and not task.range and len(answers) >= _ROWS_A_CLASS * len(task.classes):
        _warn_if_few(answers, len(task.classes), "rows", advice)


def check_student(
    task: Task, trials: Trials, pool: Sequence[Example], soft_labels: np.ndarray, student: Scorer
) -> None:
    """Warn if the student is far from its teachers on rows that they labelled for it."""
    places = np.flatnonzero(~np.isnan(soft_labels).any(axis=1))[: 2 * _sample_size(task)]
    taught = np.array(task.labels)[soft_labels[places].argmax(axis=1)]
    answers = _answers(task, trials, "agreement", [pool[n] for n in places], student)
    agreement = float(np.mean(taught == np.array(answers)))
    # Always giving the teachers' commonest answer agrees this often, with nothing learnt.
    constant = np.unique(taught, return_counts=True)[1].max() / len(taught)
    if agreement < min(_ENOUGH_AGREEMENT, (1 + constant) / 2):
        warn(
            f"The student is far behind its teachers: it gives their answer on {agreement:.0%} of "
            f"{len(places)} unlabelled rows, and predicts {len(set(answers))} of their "
            f"{len(set(taught))} classes. Raise --student-updates, or use the teachers: "
            "--keep-members saves them."
        )


def _sample_size(task: Task) -> int:
    return max(_LEAST_ROWS, _ROWS_A_CLASS * len(task.labels))


def _answers(
    task: Task, trials: Trials, stage: str, rows: Sequence[Example], scorer: Scorer
) -> list[str]:
    """Each row's predicted label, or an empty string where the model gives none."""
    with collect_warnings():  # Training has already warned of these rows.
        scores = trials.scores(stage, [row.unlabelled() for row in rows], scorer)
    return [task.labels[row.argmax()] if answered(row) else "" for row in scores]


def _warn_if_few(answers: Sequence[str], classes: int, rows: str, advice: str) -> None:
    given = list(filter(None, answers))
    if 2 * len(predicted := sorted(set(given))) <= classes:
        warn(
            f"The saved model predicts only {len(predicted)} of {classes} classes "
            f"({listed(predicted, 5)}) on {len(given)} {rows}. {advice}"
        )
