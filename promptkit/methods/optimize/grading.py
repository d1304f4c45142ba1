"""Asking the model for rows' answers and grading them, within a budget of calls."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.feedback import Tally, warn
from promptkit.json_types import JsonObject, JsonValue
from promptkit.methods.optimize.metrics import Metric
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.shared.row_results import row_hash
from promptkit.models.capabilities import Chats
from promptkit.models.reply import Reply
from promptkit.runs.identity import digest


class OverBudget(Exception):
    """The calls for this part of the search are used up."""


@dataclass(frozen=True)
class Outcome:
    reply: Reply
    answer: JsonValue
    """None if the reply holds no answer, which scores 0."""
    score: float = 0.0
    feedback: str = ""

    @classmethod
    def of(cls, reply: Reply, task: AnswerTask, prompter: Prompter) -> "Outcome":
        """Read a reply. If it has no answer, `feedback` completes "It has none, since"."""
        if reply.fault:
            return cls(reply, None, feedback=reply.fault)
        if reply.cut_off:
            return cls(reply, None, feedback="the reply was cut off at the prompt's max_tokens")
        answer = task.answer_in(reply.text, prompter.reasons_first)
        cause = "the reply was not in the form of the right answers" if answer is None else ""
        return cls(reply, answer, feedback=cause)


@dataclass
class Grader:
    """Asks each request once.

    A reply that was stored by an earlier attempt is still counted against the budget, so a resumed
    search takes the same steps.
    """

    model: Chats
    task: AnswerTask
    metric: Metric
    budget: float = float("inf")
    spent: int = 0
    has_run_out: bool = False
    _outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def calls_per_row(self) -> int:
        return 1 + self.metric.calls_per_row

    def spend(self, calls: int) -> None:
        if calls and self.spent + calls > self.budget:
            self.has_run_out = True
            raise OverBudget
        self.spent += calls

    def outcomes(self, prompter: Prompter, rows: Sequence[AnswerRow]) -> list[Outcome]:
        requests = [prompter.request(row.inputs) for row in rows]
        keys = [digest([r.to_dict(), row.where]) for r, row in zip(requests, rows, strict=True)]
        new = [number for number, key in enumerate(keys) if key not in self._outcomes]
        self.spend(len(new) * self.calls_per_row)
        replies = self.model.chat([requests[number] for number in new])
        read = {
            n: Outcome.of(reply, self.task, prompter) for n, reply in zip(new, replies, strict=True)
        }
        answered = [number for number in new if read[number].answer is not None]
        grades = self.metric.grade([(rows[number], read[number].answer) for number in answered])
        for number, (score, feedback) in zip(answered, grades, strict=True):
            read[number] = replace(read[number], score=score, feedback=feedback)
        self._outcomes |= {keys[number]: outcome for number, outcome in read.items()}
        return [self._outcomes[key] for key in keys]


def row_results(rows: Sequence[AnswerRow], outcomes: Sequence[Outcome]) -> list[JsonObject]:
    """A result's entry for each test row."""
    return [
        {
            "id": row.id,
            "hash": row_hash(row.cells),
            "status": "unanswered" if outcome.answer is None else "answered",
            "truth": row.answer,
            "answer": outcome.answer,
            "metrics": {"score": float(outcome.score)},
        }
        for row, outcome in zip(rows, outcomes, strict=True)
    ]


def warn_of_unanswered(outcomes: Sequence[Outcome], source: str = "") -> int:
    """Give a warning for each cause, and return how many rows have no answer."""
    causes = Counter(outcome.feedback for outcome in outcomes if outcome.answer is None)
    for cause, count in causes.items():
        warn(Tally(count, len(outcomes), f"got no answer{source}, since {cause}."))
    return causes.total()
