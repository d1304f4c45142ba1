"""What grades an answer: a built-in metric, a judge model, or the user's function."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from promptkit.data.answer_metrics import METRICS, Grade, exact, has_one_number
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.errors import InputError, require_choice
from promptkit.json_types import JsonObject, JsonValue
from promptkit.models.capabilities import Chats
from promptkit.models.replies import find_label
from promptkit.prompts.chat import ChatPrompt, Message, as_text, literal
from promptkit.prompts.sources import import_from
from promptkit.runs.identity import digest

JUDGE = "judge"
MetricFunction = Callable[[JsonObject, Any], float | tuple[float, str]]
"""Takes a file's row and the model's answer. Gives a score from 0 to 1, perhaps with feedback."""
MetricLike = str | MetricFunction | None
Answered = Sequence[tuple[AnswerRow, JsonValue]]

_LONG_ANSWER_WORDS = 20


@dataclass(frozen=True)
class BuiltIn:
    name: str
    calls_per_row = 0

    def grade(self, answered: Answered) -> list[Grade]:
        return [METRICS[self.name](row.answer, answer) for row, answer in answered]


@dataclass(frozen=True)
class Judge:
    model: Chats
    instructions: str
    """What the graded model was asked to do."""
    name, calls_per_row = JUDGE, 1

    def grade(self, answered: Answered) -> list[Grade]:
        """An answer that equals the right one costs no call."""
        grades = [exact(row.answer, answer) for row, answer in answered]
        doubtful = [number for number, grade in enumerate(grades) if not grade.score]
        replies = self.model.chat([self._request(*answered[number]) for number in doubtful])
        for number, reply in zip(doubtful, replies, strict=True):
            if not (verdict := find_label(reply.text, ["yes", "no"], reply.cut_off)):
                raise InputError(
                    f"{answered[number][0].where}: the judge {self.model.name} said neither yes "
                    f"nor no, but {reply.fault or reply.text[:200]!r}. Name a stronger --generator."
                )
            grades[number] = Grade(float(verdict.word == "yes"), reply.text)
        return grades

    def _request(self, row: AnswerRow, answer: JsonValue) -> ChatPrompt:
        parts = {"task": self.instructions, "input": row.text, "right_answer": row.answer}
        shown = "".join(
            f"<{tag}>\n{literal(as_text(part))}\n</{tag}>\n"
            for tag, part in {**parts, "answer": answer}.items()
            if as_text(part)
        )
        question = (
            "Does the answer do the task correctly for this input? Its wording may differ from a "
            "right answer's. Reply yes or no, and then say why in one sentence."
        )
        return ChatPrompt([Message(role="user", content=f"{shown}\n{question}")])


@dataclass(frozen=True)
class UserFunction:
    name: str
    function: MetricFunction
    calls_per_row = 0

    def grade(self, answered: Answered) -> list[Grade]:
        return [self._grade(row, answer) for row, answer in answered]

    def _grade(self, row: AnswerRow, answer: JsonValue) -> Grade:
        context = f"{row.where}: for the answer {as_text(answer)[:200]!r}, the metric {self.name}"
        try:
            returned: Any = self.function(deepcopy(dict(row.cells)), deepcopy(answer))
        except Exception as error:
            raise InputError(f"{context} raised {error!r}.") from error
        match returned if isinstance(returned, tuple | list) else (returned, ""):
            case (Real() | np.bool_() as score, str() | None as feedback) if 0 <= float(score) <= 1:
                return Grade(float(score), feedback or "")
        raise InputError(
            f"{context} returned {repr(returned)[:200]}. It must return a score from 0 to 1, or a "
            "score and a sentence of feedback."
        )


Metric = BuiltIn | Judge | UserFunction


def default_metric(task: AnswerTask, rows: Sequence[AnswerRow]) -> str:
    if task.kind != "text":
        return "fields" if task.kind == "json" else "number"
    # Codes such as 007 are text. A stray n/a or a decimal comma among numbers is a doubt to settle.
    odd = [row for row in rows if not re.fullmatch(r"-?\d+(\.\d+)?", as_text(row.answer).strip())]
    if odd and 2 * len(odd) < len(rows):
        raise InputError(
            f"{odd[0].where}: {as_text(odd[0].answer)[:50]!r} is not a number such as 1200.5, "
            "and most answers are. Mend it, leave it blank, or name a --metric."
        )
    words = fmean(len(as_text(row.answer).split()) for row in rows)
    return "token-f1" if words > _LONG_ANSWER_WORDS else "exact"


def named(metric: MetricLike, names: Sequence[str], can_judge: bool) -> MetricLike:
    """The one metric that the user asked for, as `metric` or among a `Data`'s metric `names`."""
    if names[1:]:
        raise InputError("Written answers are scored by one --metric at a time.")
    if (metric := metric or next(iter(names), None)) == JUDGE and not can_judge:
        raise InputError(
            "A tuned model cannot judge its answers. Name another --metric, such as a "
            "file.py:function that asks your judge."
        )
    return metric


def needs_answers(metric: MetricLike) -> bool:
    """Whether the metric compares with a right answer, which the rows must then have."""
    return metric is None or metric in METRICS


def metric_file(metric: MetricLike) -> Path | None:
    is_file = isinstance(metric, str) and ".py" in metric
    return Path(str(metric).rpartition(".py")[0] + ".py") if is_file else None


def open_metric(metric: str | MetricFunction, judge: Judge | None = None) -> Metric:
    if callable(metric):
        return UserFunction(getattr(metric, "__name__", "function"), metric)
    if path := metric_file(metric):
        name = metric.rpartition(".py")[2].removeprefix(":")
        if not callable(function := import_from(path, name)):
            raise InputError(f"{path} has no function {name!r}. Write --metric file.py:function.")
        return UserFunction(metric, function)
    require_choice("metric", metric, [*METRICS, JUDGE, "file.py:function"])
    return judge if judge and metric == JUDGE else BuiltIn(metric)


def checked_identity(metric: Metric, task: AnswerTask, rows: Sequence[AnswerRow]) -> str:
    """Try the metric on right answers and on wrong ones, before any call is paid for.

    Returns a name that changes when a function's code or its grades do.
    """
    rows = [row for row in rows if row.answer is not None]
    answers = [row.answer if task.kind == "json" else as_text(row.answer) for row in rows]
    if isinstance(metric, Judge):
        return metric.name
    if isinstance(metric, BuiltIn):
        for row in rows if metric.name == "number" else ():
            if not has_one_number(row.answer):
                raise InputError(f"{row.where}: the answer must hold one number, such as 1200.5.")
        return metric.name
    grades = metric.grade(list(zip(rows, answers, strict=True)))
    grades += metric.grade(list(zip(rows, answers[1:], strict=False)))
    code = ""
    with suppress(OSError, TypeError):  # A function that was typed at a prompt has no source.
        code = inspect.getsource(metric.function)
    file = metric_file(metric.name)
    return f"{metric.name} {digest([code, file and file.read_bytes(), grades])[:12]}"
