"""The rows of a task with written answers: reading them, and setting aside those that judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files as package_files
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from promptkit.data.answer_files import AnswerData
from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.corpus import Data
from promptkit.data.splits import sample, shuffled, text_key
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.methods.optimize.metrics import Metric, checked_identity
from promptkit.methods.shared.execution import Inputs
from promptkit.methods.shared.setup import DataLike, as_data, no_test_rows_left
from promptkit.models.options import Model
from promptkit.prompts import chat
from promptkit.prompts.chat import PROMPT_FILE, ChatPrompt, PromptLike
from promptkit.runs.folder import MODEL_FOLDER
from promptkit.runs.model_folder import MANIFEST
from promptkit.training.labels_used import LabelsUsed, fingerprint

_DEMO = Path(str(package_files("promptkit.templates") / "demo" / "orders"))
_LEAST_ROWS, _MOST_HELD_OUT = 6, 200
_SHORTEST_QUOTE = 12
"""A row with fewer characters may be in the instructions by chance."""


class Split(NamedTuple):
    labelled: list[AnswerRow]
    judging: list[AnswerRow]
    """The test rows or, with none, labelled rows that are kept out of the search or the tuning."""
    seen: int
    """How many test rows were left out for being labelled rows too."""


@dataclass(frozen=True)
class AnswerSetup:
    options: Data
    data: AnswerData
    metric: Metric
    inherited: frozenset[str]
    """The fingerprints of the labelled rows behind the prompt and the models that were given."""

    def labels_used(self, rows: Iterable[AnswerRow] = ()) -> LabelsUsed:
        fingerprints = self.inherited | {fingerprint(row.text) for row in rows}
        return LabelsUsed(len(fingerprints), fingerprints)

    def split(self, seed: int) -> Split:
        distinct = {text_key(row.text): row for row in reversed(self.data.train)}
        rows, total = shuffled([*distinct.values()][::-1], seed, "labelled"), self.options.total
        if len(rows) < (total or 0):
            raise InputError(f"--total is {total}, but {len(rows)} different rows have an answer.")
        if len(rows := rows[:total]) < _LEAST_ROWS:
            raise InputError(f"This needs {_LEAST_ROWS} rows with answers, and has {len(rows)}.")

        if self.data.test:
            test = list(filterfalse(self.labels_used(rows).covers, self.data.test))
            if not test:
                raise InputError(no_test_rows_left(len(self.data.test)))
            seen = len(self.data.test) - len(test)
            return Split(rows, sample(test, self.options.max_test, seed, "test"), seen)
        unseen = list(filterfalse(self.labels_used().covers, rows))
        held_out = unseen[: min(len(rows) // 3, _MOST_HELD_OUT)]
        if not held_out:
            raise InputError(
                "The prompt or a model was made from these very rows. Give new ones with --test."
            )
        return Split([row for row in rows if row not in held_out], held_out, 0)

    def inputs(self, reads: Sequence[object]) -> Inputs:
        """What the run records of its data. Any paths among `reads` are never overwritten."""
        name, tables = Path(str(self.options.source)).stem, self.data.tables
        identity = {
            "task": {"name": name, **vars(self.data.task)},
            "data": {"sha256": {split: table.digest() for split, table in tables.items()}},
        }
        sources = {split: table.source for split, table in tables.items()}
        paths = [path for path in reads if isinstance(path, str | Path)]
        return Inputs(name, identity, sources, reads=paths, has_local_scorer=False)

    def settings(self) -> JsonObject:
        """The options of the rows and of their grading, for the run's identity."""
        rows = [*self.data.train, *self.data.test]
        return {
            "metric": checked_identity(self.metric, self.data.task, rows),
            "total": self.options.total,
            "max_test": self.options.max_test,
        }


def with_demo(data: DataLike, prompt: PromptLike | None) -> tuple[Data, PromptLike | None]:
    """The data and the prompt or, if no rows were named, those of the bundled demo."""
    if (data := as_data(data)).source is None:
        return replace(data, source=_DEMO), prompt or _DEMO / "prompt.txt"
    return data, prompt


def refuse_unused(data: Data, model: Model | None = None) -> None:
    if model and model.system:
        raise InputError("The system message belongs in the prompt. Drop --system.")
    for name in ("task", "k", "shuffle_choices", "label_separator"):
        if getattr(data, name):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} is for classes, and these answers are written. Drop it.")


def inherited_labels(
    prompt: PromptLike | None, given: ChatPrompt | None, data: AnswerData, *models: Model
) -> frozenset[str]:
    """Fingerprints of the rows behind an earlier run's prompt, and behind weights that we tuned.

    `given` is the `prompt` once read. The rows of `data` that it quotes count too.
    """
    shown = quoted(given, [*data.train, *data.test]) if given else []
    fingerprints = LabelsUsed.of([], models=[model.name for model in models]).fingerprints
    if path := chat.prompt_path(prompt):
        run = path.parent if path.name == PROMPT_FILE else path
        for folder in (run, run / MODEL_FOLDER):  # An export is a model's folder itself.
            if (folder / MANIFEST).is_file():
                fingerprints |= LabelsUsed.saved_in(folder).fingerprints
    return fingerprints | {fingerprint(row.text) for row in shown}


def quoted(prompt: ChatPrompt, rows: Sequence[AnswerRow]) -> list[AnswerRow]:
    """The rows that are written into the prompt, and so presumably have their answers there."""
    texts = chat.contents(prompt)
    whole = "\n".join(texts)
    return [
        row
        for row in rows
        if all(cell.strip() in whole for cell in row.inputs.values())
        and (len(row.text) >= _SHORTEST_QUOTE or row.text in texts)
    ]
