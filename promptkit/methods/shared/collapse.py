"""Warnings that a saved model predicts few of the classes, or seldom agrees with its teachers.

None of them reads a test label.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.data.targets import answered
from promptkit.errors import listed
from promptkit.feedback import collect_warnings, warn
from promptkit.methods.shared.setup import Scorer
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials

_MIN_ROWS, _ROWS_PER_CLASS = 64, 8
_ENOUGH_AGREEMENT = 0.8


def check(task: Task, trials: Trials, rows: Sequence[Example], scorer: Scorer, advice: str) -> None:
    """Warn if the model predicts half of the classes or fewer, on a sample of `rows`."""
    sample = in_turns(rows)[: _sample_size(task)]
    if task.range or not task.classes or not sample:
        return
    predicted = _predicted_labels(task, trials, "check", sample, scorer)
    if class_count := len({row.label for row in compress(sample, predicted)} - {None}):
        _warn_if_few(list(filter(None, predicted)), class_count, "labelled rows", advice)
    else:
        check_answers(task, list(filter(None, predicted)), advice)


def check_answers(task: Task, predicted: Sequence[str], advice: str) -> None:
    """Like `check`, for unlabelled rows. There must be enough of them to expect every class."""
    if task.classes and not task.range and len(predicted) >= _ROWS_PER_CLASS * len(task.classes):
        _warn_if_few(predicted, len(task.classes), "rows", advice)


def check_student(
    task: Task, trials: Trials, pool: Sequence[Example], soft_labels: np.ndarray, student: Scorer
) -> None:
    """Warn if the student is far from its teachers on rows that they labelled for it."""
    indices = np.flatnonzero(~np.isnan(soft_labels).any(axis=1))[: 2 * _sample_size(task)]
    teacher_labels = np.array(task.labels)[soft_labels[indices].argmax(axis=1)]
    predicted = _predicted_labels(task, trials, "agreement", [pool[n] for n in indices], student)
    agreement = float(np.mean(teacher_labels == np.array(predicted)))
    # Always giving the teachers' commonest answer agrees this often, with nothing learnt.
    baseline = np.unique(teacher_labels, return_counts=True)[1].max() / len(teacher_labels)
    if agreement < min(_ENOUGH_AGREEMENT, (1 + baseline) / 2):
        warn(
            f"The student is far behind its teachers: it gives their answer on {agreement:.0%} of "
            f"{len(indices)} unlabelled rows, and predicts {len(set(predicted))} of their "
            f"{len(set(teacher_labels))} classes. Raise --student-updates, or use the teachers: "
            "--keep-members saves them."
        )


def _sample_size(task: Task) -> int:
    return max(_MIN_ROWS, _ROWS_PER_CLASS * len(task.labels))


def _predicted_labels(
    task: Task, trials: Trials, stage: str, rows: Sequence[Example], scorer: Scorer
) -> list[str]:
    """Each row's predicted label, or an empty string where the model gives none."""
    with collect_warnings():  # Training has already warned of these rows.
        scores = trials.scores(stage, [row.unlabelled() for row in rows], scorer)
    return [task.labels[row.argmax()] if answered(row) else "" for row in scores]


def _warn_if_few(predicted: Sequence[str], class_count: int, rows_name: str, advice: str) -> None:
    if 2 * len(classes := sorted(set(predicted))) <= class_count:
        warn(
            f"The saved model predicts only {len(classes)} of {class_count} classes "
            f"({listed(classes, 5)}) on {len(predicted)} {rows_name}. {advice}"
        )
