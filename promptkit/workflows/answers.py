"""Predictions as results and as a copy of the user's table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data.output import write_table
from promptkit.data.tables import Table
from promptkit.data.targets import expected_values
from promptkit.lazy import Replay
from promptkit.prompts.example import Example, cell_text, folded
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


def write_sheet(
    path: Path,
    blocks: Iterable[Table],
    answers: Sequence[dict[str, Any]],
    task: Task,
    check_share: float = CHECK_SHARE,
) -> None:
    """The table with its blank labels filled, and columns that say how sure each answer is."""
    first, labels = next(iter(blocks)), task.label_set
    label_column, unused = first.find(task.label_column), cache(lambda name: _unused(name, first))

    def answered() -> Iterator[tuple[dict[str, Any], str, dict[str, Any]]]:
        for row, answer in zip((r for block in blocks for r in block.rows), answers, strict=True):
            yield row, cell_text(row[label_column]) if label_column else "", answer

    # Blanks are filled in the sheet's own spelling, which may be ids.
    spelling, sureness = {}, np.full(len(answers), np.inf)
    for index, (row, given, answer) in enumerate(answered()):
        if given and label_column:
            spelling[labels.find(given)] = row[label_column]
        elif answer["label"] is not None:
            sureness[index] = max(answer["probabilities"].values())
    doubtful = _least_sure(sureness, check_share)

    def rows() -> Iterator[dict[str, Any]]:
        for index, (row, given, answer) in enumerate(answered()):
            added: dict[str, Any] = {"predicted_label": answer["label"]}
            if not task.range:
                added |= _certainty(answer["probabilities"], task)
                wrong = labels.find(given) != answer["label"] if given else answer["label"] is None
                added["check"] = "yes" if doubtful[index] or wrong else ""
            if label_column:
                filled = not given and answer["label"] is not None
                added["label_source"] = "given" if given else "predicted" if filled else ""
                if filled:
                    row = {**row, label_column: spelling.get(answer["label"], answer["label"])}
            yield row | {unused(name): value for name, value in added.items()}

    write_table(path, Replay(rows))


def _certainty(probabilities: dict[str, float], task: Task) -> dict[str, Any]:
    ranked = sorted(probabilities, key=lambda label: -probabilities[label])
    rounded = {label: round(p, 4) for label, p in probabilities.items()}
    return {
        "confidence": rounded[ranked[0]] if ranked else None,
        "second_choice": ranked[1] if ranked else None,
        **{f"p_{label}": rounded.get(label) for label in task.labels},
    }


def _least_sure(sureness: np.ndarray, share: float) -> np.ndarray:
    """Marks that share of the rows whose sureness is finite."""
    count = int(np.ceil(round(share * np.isfinite(sureness).sum(), 6)))
    marked = np.zeros(len(sureness), dtype=bool)
    marked[np.argsort(sureness, kind="stable")[:count]] = True
    return marked


def _unused(name: str, table: Table) -> str:
    while table.find(name):
        name += "_new"
    return name
