"""A copy of the user's table, with predictions or other columns of ours added."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import guesses
from promptkit.data.examples import cell_labels, has_no_labels
from promptkit.data.files.output import copies_workbook, require_room, require_writable, write_table
from promptkit.data.files.overwriting import first_corrected_label, require_no_loss
from promptkit.data.files.tables import Table
from promptkit.data.label_cells import rows_to_fill
from promptkit.json_types import JsonObject
from promptkit.lazy import Replay
from promptkit.prompts.example import folded
from promptkit.prompts.labels import label_text
from promptkit.prompts.task import Task

CHECK_SHARE = 0.1

Cells = dict[str, Any]
Changes = Callable[[], Iterator[tuple[int, Cells, Cells]]]
"""Gives each row's number in its file, its cells, and the cells to set or add."""


def check_output(
    path: Path, inputs: Iterable[str | Path], task: Task, blocks: Iterable[Table]
) -> None:
    """Refuse a path whose format cannot hold these rows, or that would overwrite a user's file."""
    check_format(path, blocks)
    require_no_loss(path, inputs, lambda earlier: first_corrected_label(earlier, task, blocks))
    for block in blocks:
        if column := block.find(task.label_column):
            # This refuses a table whose guesses cannot be told from its labels.
            guesses.guessed_and_corrected_rows(block, column, task.label_set)


def check_format(path: Path, blocks: Iterable[Table]) -> None:
    require_writable(path, first := next(iter(blocks)))
    if copies_workbook(path, first):
        from promptkit.data.files.write_back import require_room_for_macros

        require_room_for_macros(path, first)
    require_room(path, blocks)


def write_changes(
    path: Path, first: Table, changes: Changes, added: Collection[str], stale: Collection[str]
) -> None:
    """Write the table that starts with `first`, with the `added` columns and not the `stale`."""
    if copies_workbook(path, first):
        from promptkit.data.files.write_back import write_back

        write_back(path, first, ((n, cells) for n, _, cells in changes()), added, stale)
        return

    def rows() -> Iterator[Cells]:
        for _, row, cells in changes():
            yield {name: row[name] for name in row if name not in stale} | cells

    write_table(path, Replay(rows))


def unused_name(name: str, table: Table, stale: Collection[str]) -> str:
    """`name`, with suffixes added until it differs from all of the table's remaining columns."""
    taken = {folded(column) for column in table.columns if column not in stale}
    while folded(name) in taken:
        name += guesses.CLASH_SUFFIX
    return name


def write_sheet(
    path: Path,
    blocks: Iterable[Table],
    predictions: Sequence[JsonObject],
    task: Task,
    check_share: float = CHECK_SHARE,
) -> None:
    """Write the table with its blank labels filled, and columns for each row's confidence.

    In a table that we wrote earlier, our guesses and our columns are replaced.
    """
    first, labels = next(iter(blocks)), task.label_set
    label_column = first.find(task.label_column)
    label_column = None if label_column in guesses.added_columns(first) else label_column
    # The rows that we filled may all lie beyond the first block.
    retained = {
        name for block in blocks for name in guesses.added_for_other_labels(block, label_column)
    }
    stale = [name for name in guesses.added_columns(first) if name not in retained]

    def user_rows() -> Iterator[tuple[int, Cells, Any]]:
        """Each row's number, its cells, and the label cell that the user filled or else None."""
        for block in blocks:
            to_fill = rows_to_fill(block, label_column, labels) if label_column else ()
            for index, row in enumerate(block.rows):
                cell = row[label_column] if label_column else None
                is_filled = label_column and (index not in to_fill or has_no_labels(cell, task))
                yield block.numbers[index], row, cell if is_filled else None

    # Blanks are filled with the labels as the sheet spells them, which may be as ids.
    spelling: Cells = {}
    confidences, explains, has_unanswered = np.full(len(predictions), np.inf), False, False
    for index, ((*_, gold), prediction) in enumerate(zip(user_rows(), predictions, strict=True)):
        explains |= "similar" in prediction
        has_unanswered |= prediction["label"] is None
        if gold is not None:
            name = labels.find(label_text(gold))
            if name is not None and label_text(spelling.get(name)) != name:
                spelling[name] = gold
        elif prediction["label"] is not None:
            confidences[index] = _confidence(prediction, task)
    doubtful = least_confident(confidences, check_share)

    def added_cells(prediction: JsonObject, gold: Any, is_doubtful: bool) -> Cells:
        if gold is None:
            # With no label for "none of these", a row unlike all the labelled ones gets a class.
            is_outlier = prediction.get("unlike", False) and not task.none_label
            is_doubtful = not task.range and (is_doubtful or is_outlier)
        elif not task.range:
            # A model repeats the labels that it learnt, so its held-out prediction is shown.
            prediction = prediction | prediction.get("held_out", {})
            if task.multi_label:
                predicted = cell_labels(prediction["labels"], task, labels)
                is_doubtful = cell_labels(gold, task, labels) != predicted
            else:
                is_doubtful = labels.find(label_text(gold)) != prediction["label"]
        cells: Cells = {guesses.PREDICTION: _label_cell(prediction, task)}
        if not task.range:
            cells |= _probability_cells(prediction, task)
        if has_unanswered or not task.range:
            cells[guesses.CHECK] = "yes" if is_doubtful or prediction["label"] is None else ""
        source = guesses.PREDICTED if label_column else guesses.UNLABELLED
        source = guesses.UNANSWERED if prediction["label"] is None else source
        cells[guesses.SOURCE] = source if gold is None else guesses.GIVEN
        if explains:
            similar = prediction.get("similar") or {}
            cells[guesses.SIMILAR_ID] = similar.get("id")
            cells[guesses.SIMILAR_TEXT] = similar.get("text")
        return cells

    names = {n: unused_name(n, first, stale) for n in added_cells(predictions[0], None, False)}

    def changes() -> Iterator[tuple[int, Cells, Cells]]:
        for (number, row, gold), prediction, is_doubtful in zip(
            user_rows(), predictions, doubtful.tolist(), strict=True
        ):
            cells = {names[n]: c for n, c in added_cells(prediction, gold, is_doubtful).items()}
            if label_column and gold is None:
                guess = _label_cell(prediction, task)
                if isinstance(guess, str) and not task.multi_label:
                    guess = spelling.get(guess, guess)
                cells[label_column] = guess
            yield number, row, cells

    write_changes(path, first, changes, names.values(), stale)


def _label_cell(prediction: JsonObject, task: Task) -> str | float | list[str] | None:
    """A prediction of no labels is left blank: an empty list would read back as the user's."""
    if not task.multi_label:
        return prediction["label"]
    labels = prediction["labels"] or None
    return task.label_separator.join(labels) if labels and task.label_separator else labels


def _confidence(prediction: JsonObject, task: Task) -> float:
    probabilities = prediction["probabilities"].values()
    return min(max(p, 1 - p) for p in probabilities) if task.multi_label else max(probabilities)


def _probability_cells(prediction: JsonObject, task: Task) -> Cells:
    probs, predicted = prediction["probabilities"], prediction.get("labels", [prediction["label"]])
    others = (label for label in probs if label not in predicted)
    return {
        guesses.CONFIDENCE: round(_confidence(prediction, task), 4) if probs else None,
        guesses.SECOND_CHOICE: max(others, key=probs.__getitem__, default=None),
        **{f"p_{label}": round(probs[label], 4) if probs else None for label in task.labels},
    }


def least_confident(confidences: np.ndarray, share: float) -> np.ndarray:
    """A mask of the lowest `share` of the finite confidences."""
    count = int(np.ceil(round(share * np.isfinite(confidences).sum(), 6)))
    mask = np.zeros(len(confidences), dtype=bool)
    mask[np.argsort(confidences, kind="stable")[:count]] = True
    return mask
