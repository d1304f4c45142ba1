"""Predictions as results and as a copy of the user's table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import guesses
from promptkit.data.files.output import require_room, require_writable, write_table
from promptkit.data.files.overwriting import require_replaceable
from promptkit.data.files.tables import Table
from promptkit.data.files.write_back import can_write_back, write_back
from promptkit.data.label_cells import rows_to_fill
from promptkit.data.targets import expected_values
from promptkit.lazy import Replay
from promptkit.prompts.example import Example, folded
from promptkit.prompts.labels import label_text
from promptkit.prompts.task import Task

CHECK_SHARE = 0.1

_ID_COLUMNS = ("id", "idx", "index")


def over_all_rows(
    rows: Sequence[Example], task: Task, score: Callable[[list[Example]], np.ndarray]
) -> np.ndarray:
    """Log-probabilities for every row, with NaN for those that have no text."""
    log_probs = np.full((len(rows), len(task.labels)), np.nan)
    if kept := [index for index, row in enumerate(rows) if row.text]:
        log_probs[kept] = score([rows[index].unlabelled() for index in kept])
    return log_probs


def predictions(
    rows: Sequence[Example], log_probs: np.ndarray, task: Task, places: Sequence[int] | None = None
) -> list[dict[str, Any]]:
    """`id` is the row's own, or else its place in the file, counting from 1."""
    id_column = next((name for name in rows[0].meta if folded(name) in _ID_COLUMNS), None)
    answers = []
    for place, row, scores in zip(places or range(len(rows)), rows, np.exp(log_probs), strict=True):
        answer = {"id": row.meta[id_column] if id_column else place + 1, "label": None}
        answer["probabilities"] = {}
        if not np.isnan(scores).any():
            value = float(expected_values(scores[None], task.range)[0]) if task.range else None
            answer["label"] = task.labels[scores.argmax()] if value is None else value
            answer["probabilities"] = dict(zip(task.labels, scores.tolist(), strict=True))
        answers.append(answer)
    return answers


def check_output(
    path: Path, inputs: Iterable[str | Path], task: Task, blocks: Iterable[Table]
) -> None:
    """Refuse a file that cannot hold these rows, or whose loss would be the user's."""
    require_writable(path)
    require_replaceable(path, inputs, task, blocks)
    require_room(path, blocks)


def write_sheet(
    path: Path,
    blocks: Iterable[Table],
    answers: Sequence[dict[str, Any]],
    task: Task,
    check_share: float = CHECK_SHARE,
) -> None:
    """The table with its blank labels filled, and columns that say how sure each answer is.

    In a table that we wrote earlier, our guesses and our columns are replaced.
    """
    first, labels = next(iter(blocks)), task.label_set
    stale = guesses.added_columns(first)
    label_column = first.find(task.label_column)
    label_column = None if label_column in stale else label_column

    def given_labels() -> Iterator[tuple[int, dict[str, Any], str]]:
        for block in blocks:
            to_fill = rows_to_fill(block, label_column, labels) if label_column else ()
            for index, row in enumerate(block.rows):
                given = label_column and index not in to_fill and label_text(row[label_column])
                yield block.numbers[index], row, given or ""

    # Blanks are filled in the sheet's own spelling, which may be ids.
    spelling, sureness = {}, np.full(len(answers), np.inf)
    for index, ((_, row, given), answer) in enumerate(zip(given_labels(), answers, strict=True)):
        if given and label_column:
            spelling[labels.find(given)] = row[label_column]
        elif answer["label"] is not None:
            sureness[index] = max(answer["probabilities"].values())
    doubtful = _least_sure(sureness, check_share)

    def added_cells(answer: dict[str, Any], given: str, is_doubtful: bool) -> dict[str, Any]:
        label = answer["label"]
        cells = {guesses.PREDICTION: label}
        if not task.range:
            wrong = labels.find(given) != label if given else label is None
            cells |= _certainty(answer["probabilities"], task)
            cells[guesses.CHECK] = "yes" if is_doubtful or wrong else ""
        if label_column:
            filled = "" if label is None else guesses.PREDICTED
            cells[guesses.SOURCE] = guesses.GIVEN if given else filled
        return cells

    taken = {folded(name) for name in first.columns if name not in stale}
    names = {name: _unused(name, taken) for name in added_cells(answers[0], "", False)}

    def changes() -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
        for (number, row, given), answer, is_doubtful in zip(
            given_labels(), answers, doubtful, strict=True
        ):
            cells = {names[n]: cell for n, cell in added_cells(answer, given, is_doubtful).items()}
            if label_column and not given and answer["label"] is not None:
                cells[label_column] = spelling.get(answer["label"], answer["label"])
            elif label_column and not given and label_text(row[label_column]) and stale:
                cells[label_column] = None  # An earlier guess that has no successor.
            yield number, {name: row[name] for name in row if name not in stale}, cells

    if can_write_back(path, first):
        write_back(path, first, ((n, cells) for n, _, cells in changes()), names.values(), stale)
    else:
        write_table(path, Replay(lambda: (row | cells for _, row, cells in changes())))


def _certainty(probabilities: dict[str, float], task: Task) -> dict[str, Any]:
    ranked = sorted(probabilities, key=lambda label: -probabilities[label])
    rounded = {label: round(p, 4) for label, p in probabilities.items()}
    return {
        guesses.CONFIDENCE: rounded[ranked[0]] if ranked else None,
        guesses.SECOND_CHOICE: ranked[1] if ranked else None,
        **{f"p_{label}": rounded.get(label) for label in task.labels},
    }


def _least_sure(sureness: np.ndarray, share: float) -> np.ndarray:
    """Marks that share of the rows whose sureness is finite."""
    count = int(np.ceil(round(share * np.isfinite(sureness).sum(), 6)))
    marked = np.zeros(len(sureness), dtype=bool)
    marked[np.argsort(sureness, kind="stable")[:count]] = True
    return marked


def _unused(name: str, taken: set[str]) -> str:
    while folded(name) in taken:
        name += guesses.CLASH_SUFFIX
    return name
