"""SuperGLUE's metrics that need the rows as well as the labels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from statistics import fmean

import numpy as np

from promptkit.prompts.example import Example
from promptkit.prompts.task import Task


def metrics(task: Task) -> dict[str, Callable[..., dict[str, float]]]:
    """MultiRC's or ReCoRD's metrics by name, which replace any other of the same name."""
    if task.format == "multirc":
        return {"exact_match": _whole_questions}
    if task.format != "record":
        return {}
    return {name: partial(_best_match, name, task) for name in ("accuracy", "exact_match", "f1")}


def word_f1(prediction: str, answer: str) -> float:
    first, second = Counter(_words(prediction)), Counter(_words(answer))
    return 2 * (first & second).total() / max(1, first.total() + second.total())


def _words(text: str) -> list[str]:
    return [w for w in re.sub(r"[^\w\s]", "", text.lower()).split() if w not in ("a", "an", "the")]


def question_of(row: Example) -> tuple[str, str]:
    """The MultiRC question that a row holds one answer to."""
    return row.field("paragraph"), row.field("question")


def _whole_questions(
    gold: np.ndarray, predicted: np.ndarray, rows: Sequence[Example]
) -> dict[str, float]:
    questions = list(map(question_of, rows))
    missed = set(compress(questions, gold != predicted))
    return {"exact_match": 1 - len(missed) / len(set(questions))}


def _best_match(
    name: str, task: Task, gold: np.ndarray, predicted: np.ndarray, rows: Sequence[Example]
) -> dict[str, float]:
    """ReCoRD's metrics: each chosen entity is scored against the answer that it matches best."""

    def score(row: Example, label: int) -> float:
        if label < 0:  # The model gave no answer.
            return 0.0
        entity, answers = row.field(task.labels[label]), row.meta.get("answers")
        answers = answers if isinstance(answers, list) else [row.field(row.label or "")]
        if name == "f1":
            return max(word_f1(entity, answer) for answer in answers)
        return _words(entity) in map(_words, answers)

    return {name: fmean(map(score, rows, predicted))}
