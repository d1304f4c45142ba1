"""An earlier run as teacher: which blank rows it is asked, and which of its answers are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from promptkit.data.answer_files import AnswerData, read_rows
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.data.splits import shuffled, text_key
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.json_types import JsonValue
from promptkit.methods.optimize import schemas
from promptkit.methods.optimize.grading import warn_of_unanswered
from promptkit.methods.optimize.setup import Split
from promptkit.methods.optimize.winner import KINDS, OptimizedPrompt, open_winner
from promptkit.models.options import Model
from promptkit.prompts.chat import as_text
from promptkit.prompts.example import folded
from promptkit.training.predictor import Saved, find_any_model

_SURE = 0.9
"""An answer is kept if it is in the surer half, or has at least this confidence."""
_LEAST_SCORE = 0.4
"""Below this, even a teacher's surest answers tend to be worse than the tuned model's."""


@dataclass(frozen=True)
class Teacher:
    saved: Saved
    server: Model
    """The endpoint and the limits that the user gave."""

    @classmethod
    def at(cls, server: Model) -> "Teacher":
        """The teacher in the run folder that is `server`'s name."""
        if (saved := find_any_model(server.name)).manifest["kind"] not in KINDS:
            raise InputError(f"--teacher takes a run of optimize, and {server.name} is not one.")
        return cls(saved, server)

    def weakness(self) -> str:
        """Why learning from it would do harm, or nothing. Not every run has saved its score."""
        score = self.saved.manifest.get("labelled_score")
        if score is None or score >= _LEAST_SCORE:
            return ""
        return f"it scored {score:.2f} on its labelled rows, and a teacher needs {_LEAST_SCORE}"

    def opened(self, task: AnswerTask) -> OptimizedPrompt:
        """Its prompt and model, which must suit the `task`. Opening it reads no weights."""
        winner = open_winner(self.saved, self.server)
        columns, kind = winner.task.input_columns, winner.task.kind
        if kind != task.kind or not {*map(folded, columns)} <= {*map(folded, task.input_columns)}:
            raise InputError(
                f"The teacher reads {listed(columns)} and writes {kind}, but this task has "
                f"{listed(task.input_columns)} and {task.kind}. Run optimize on rows like these."
            )
        return winner

    def answered(
        self, task: AnswerTask, pool: Sequence[AnswerRow], labelled: Sequence[AnswerRow]
    ) -> list[AnswerRow]:
        """The rows of the `pool` to which it gives a sure answer, in the form of the user's."""
        winner = self.opened(task)
        outcomes = winner.outcomes([winner.inputs(row.inputs) for row in pool])
        warn_of_unanswered(outcomes, " from the teacher")
        known = [o.reply.confidence for o in outcomes if o.reply.confidence is not None]
        if outcomes and not known:
            warn("The teacher gave no log-probabilities, so its unsure answers are kept too.")
        least = min(median(known or [0]), _SURE)
        sure = [
            replace(row, answer=task.cell_value(outcome.answer))
            for row, outcome in zip(pool, outcomes, strict=True)
            if (outcome.reply.confidence or 0) >= least
        ]
        return _in_form(task, sure, labelled)


def blank_rows(data: AnswerData, split: Split, seed: int) -> list[AnswerRow]:
    """Every row that neither trains nor judges, nor is in the test file, without any answer."""
    rows = {name: read_rows(table, data.task) for name, table in data.tables.items()}
    taken = {text_key(row.text) for row in (*split.labelled, *split.judging, *rows.pop("test", ()))}
    by_text = {text_key(row.text): row for table in rows.values() for row in table if row.text}
    pool = [replace(row, answer=None) for key, row in by_text.items() if key not in taken]
    return shuffled(pool, seed, "teacher")


def _in_form(
    task: AnswerTask, rows: Sequence[AnswerRow], labelled: Sequence[AnswerRow]
) -> list[AnswerRow]:
    """The rows whose answers have the user's fields and classes, and copy what those copy."""

    def comparable(answer: JsonValue) -> JsonValue:
        return answer if task.kind == "json" else as_text(task.cell_value(answer))

    schema = task.schema or schemas.inferred_schema([comparable(row.answer) for row in labelled])
    held, (copied, _) = replace(task, schema=schema), schemas.copied_fields(schema, labelled)

    def is_in_form(row: AnswerRow) -> bool:
        fields = row.answer if isinstance(row.answer, dict) else {}
        is_valid = row.answer is not None and held.fits_schema(comparable(row.answer))
        return is_valid and all(fields.get(key, "") in row.text for key in copied)

    return list(filter(is_in_form, rows))
