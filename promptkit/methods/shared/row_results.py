"""What is kept of each test row: its id, truth, answer and scores, with a hash for its text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from promptkit.data.splits import text_key
from promptkit.data.targets import answered, unanswered
from promptkit.json_types import JsonObject, JsonValue
from promptkit.methods.shared.predictions import answer
from promptkit.prompts.example import Cell, Example, cell_text
from promptkit.prompts.task import Task
from promptkit.runs.identity import digest


def row_id(row: Example) -> JsonValue:
    """The id to save: the row's place, if its id would give away its text."""
    value = row.id if isinstance(row.id, int | float | str | None) else str(row.id)
    texts = filter(None, map(text_key, row.texts))
    holds_text = isinstance(value, str) and any(text in text_key(value) for text in texts)
    return row.place if holds_text else value


def row_hash(cells: Mapping[str, Cell]) -> str:
    """A hash of the words in a row, which stays the same if its columns are renamed or joined."""
    words = {word for cell in cells.values() for word in cell_text(cell).split()}
    return digest(sorted(words))[:12]


def classified_rows(
    rows: Sequence[Example],
    log_probs: np.ndarray,
    seen: np.ndarray,
    task: Task,
    row_metrics: Iterable[dict[str, float]],
) -> Iterator[JsonObject]:
    """An entry for each labelled row. `row_metrics` has one for each that was scored, in order."""
    remaining = iter(row_metrics)
    cases = [seen, answered(log_probs), unanswered(log_probs)]
    statuses = np.select(cases, ["seen", "answered", "unanswered"], "skipped").tolist()
    for row, scores, status in zip(rows, log_probs, statuses, strict=True):
        if row.label is None:
            continue
        prediction = answer(scores, task)
        if task.multi_label:
            truth: JsonValue = sorted(row.labels or filter(None, [task.none_label]))
            prediction["label"] = sorted(prediction["labels"]) if answered(scores) else None
        else:
            truth = row.value if task.range else row.label
        yield {
            "id": row_id(row),
            "hash": row_hash(row.meta),
            "status": status,
            "truth": truth,
            "answer": prediction["label"],
            "probabilities": prediction["probabilities"],
            "metrics": {} if status in ("seen", "skipped") else next(remaining),
        }
