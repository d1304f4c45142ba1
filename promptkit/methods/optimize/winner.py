"""A run's best prompt with its model: saving it, opening it, and answering rows with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.errors import InputError, listed
from promptkit.json_types import JsonValue
from promptkit.methods.optimize.grading import Outcome, warn_of_unanswered
from promptkit.methods.optimize.prompter import Prompter
from promptkit.models import references
from promptkit.models.capabilities import Chats
from promptkit.models.options import Model
from promptkit.prompts.chat import ChatPrompt, as_text
from promptkit.prompts.example import folded
from promptkit.runs import model_folder
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.loading import reached_at
from promptkit.training.predictor import Saved

if TYPE_CHECKING:
    from promptkit.models.weights import Adapter

KIND, TUNED_KIND = "chat", "tuned-chat"
"""The second is a kind of its own, so that an older promptkit never runs it with no adapter."""
KINDS = (KIND, TUNED_KIND)
_SPARE_TOKENS = 512
RowLike = str | Mapping[str, JsonValue]


@dataclass(frozen=True)
class OptimizedPrompt:
    """What `load` gives for a run of `optimize`, or of `train` with a `prompt`."""

    task: AnswerTask
    prompter: Prompter
    model: Chats

    @property
    def prompt(self) -> ChatPrompt:
        """The prompt, without any demonstrations or schema that are made for each row."""
        return self.prompter.prompt

    def predict(self, rows: RowLike | Iterable[RowLike]) -> JsonValue:
        """Answer one row, or each of many.

        Args:
            rows: A text, or a dict of the prompt's columns, or a list or a DataFrame of those.

        Returns:
            The answer, or a list of them: text, a number or parsed JSON. None is no answer.
        """
        if isinstance(rows, str | Mapping):
            return self._answers([rows])[0]

        import pandas as pd

        if isinstance(rows, pd.DataFrame):
            rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
        return self._answers(rows)

    def outcomes(self, rows: Sequence[Mapping[str, str]]) -> list[Outcome]:
        """The reply to each row's inputs, with the answer that it holds."""
        replies = self.model.chat(list(map(self.prompter.request, rows)), with_confidence=True)
        return [Outcome.of(reply, self.task, self.prompter) for reply in replies]

    def _answers(self, rows: Iterable[RowLike]) -> list[JsonValue]:
        warn_of_unanswered(outcomes := self.outcomes(list(map(self.inputs, rows))))
        return [self.task.cell_value(outcome.answer) for outcome in outcomes]

    def inputs(self, row: RowLike) -> dict[str, str]:
        """The cells that the prompt shows, under its names for them."""
        columns = self.task.input_columns
        named = row.items() if isinstance(row, Mapping) else [(columns[0], row)]
        cells = {folded(name): cell for name, cell in named}
        if not all(folded(column) in cells for column in columns):
            raise InputError(f"Give each row as a dict that has {listed(columns)}.")
        return {column: as_text(cells[folded(column)]) for column in columns}


def reply_limit(rows: Sequence[AnswerRow]) -> int:
    """Room for several times the longest answer, as a character is seldom more than a token."""
    return _SPARE_TOKENS + max(len(as_text(row.answer)) for row in rows)


def save_winner(
    winner: OptimizedPrompt,
    folder: Path,
    metric: str,
    used: LabelsUsed,
    adapter: "Adapter | None" = None,
    labelled_score: float | None = None,
) -> None:
    """With an `adapter`, that is saved in place of the model's tuned weights.

    `labelled_score` is its mean score in the search, which says how far to trust it as a teacher.
    """
    with model_folder.replacing(folder) as scratch:
        entries = {
            "kind": TUNED_KIND if winner.model.tuned else KIND,
            "answer_task": asdict(winner.task),
            "prompter": winner.prompter.to_dict(),
            "metric": metric,
            "labelled_score": labelled_score,
            "model": references.save_model(winner.model, scratch, adapter=adapter),
        }
        model_folder.write_manifest(scratch, entries | used.entries())


def open_winner(saved: Saved, server: Model) -> OptimizedPrompt:
    """`server` has the endpoint and the limits that the user gave."""
    manifest = saved.manifest
    with reached_at(saved, server):
        model = references.open_chat_model(manifest["model"], saved.folder)
    task, prompter = AnswerTask(**manifest["answer_task"]), Prompter.from_dict(manifest["prompter"])
    return OptimizedPrompt(task, prompter, model)
