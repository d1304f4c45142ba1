"""A copy of the user's table, with predictions or other columns of ours added."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import guesses
from promptkit.data.examples import cell_labels, has_no_labels
from promptkit.data.files.output import copies_workbook, require_room, require_writable, write_table
from promptkit.data.files.overwriting import require_replaceable
from promptkit.data.files.tables import Table
from promptkit.data.label_cells import rows_to_fill
from promptkit.lazy import Replay
from promptkit.prompts.example import folded
from promptkit.prompts.labels import LabelSet, label_text
from promptkit.prompts.task import Task

CHECK_SHARE = 0.1

Cells = dict[str, Any]
Changes = Callable[[], Iterator[tuple[int, Cells, Cells]]]
"""Gives each row's number in its file, its cells, and the cells to set or add."""


def check_output(
    path: Path, inputs: Iterable[str | Path], task: Task, blocks: Iterable[Table]
) -> None:
    """Refuse a file that cannot hold these rows, or whose loss would be the user's."""
    require_writable(path, first := next(iter(blocks)))
    if copies_workbook(path, first):
        from promptkit.data.files.write_back import require_room_for_macros

        require_room_for_macros(path, first)
    require_replaceable(path, inputs, task, blocks)
    require_room(path, blocks)
    for block in blocks:
        if column := block.find(task.label_column):
            guesses.sort_filled_rows(block, column, task.label_set)  # It may refuse the table.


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
    """The name for a column of ours, changed for as long as the user has one of that name."""
    taken = {folded(column) for column in table.columns if column not in stale}
    while folded(name) in taken:
        name += guesses.CLASH_SUFFIX
    return name


def write_sheet(
    path: Path,
    blocks: Iterable[Table],
    answers: Sequence[Cells],
    task: Task,
    check_share: float = CHECK_SHARE,
) -> None:
    """The table with its blank labels filled, and columns that say how sure each answer is.

    In a table that we wrote earlier, our guesses and our columns are replaced.
    """
    first, labels = next(iter(blocks)), task.label_set
    label_column = first.find(task.label_column)
    label_column = None if label_column in guesses.added_columns(first) else label_column
    # The rows that we filled may all lie beyond the first block.
    kept = {
        name for block in blocks for name in guesses.added_for_other_labels(block, label_column)
    }
    stale = [name for name in guesses.added_columns(first) if name not in kept]

    def given_labels() -> Iterator[tuple[int, Cells, Any]]:
        """Each row with the label cell that the user filled, or with None."""
        for block in blocks:
            to_fill = rows_to_fill(block, label_column, labels) if label_column else ()
            for index, row in enumerate(block.rows):
                cell = row[label_column] if label_column else None
                is_given = label_column and (index not in to_fill or has_no_labels(cell, task))
                yield block.numbers[index], row, cell if is_given else None

    # Blanks are filled in the sheet's own spelling, which may be ids.
    spelling: dict[str | None, Any] = {}
    sureness, explains, has_unanswered = np.full(len(answers), np.inf), False, False
    for index, ((_, _, given), answer) in enumerate(zip(given_labels(), answers, strict=True)):
        explains |= "similar" in answer
        has_unanswered |= answer["label"] is None
        if given is not None:
            name = labels.find(label_text(given))
            if label_text(spelling.get(name)) != name:
                spelling[name] = given
        elif answer["label"] is not None:
            sureness[index] = _confidence(answer, task)
    doubtful = _least_sure(sureness, check_share)

    def added_cells(answer: Cells, given: Any, is_doubtful: bool) -> Cells:
        if given is None:
            is_doubtful = not task.range and (is_doubtful or _is_stray(answer, task))
        elif not task.range:
            # A model repeats a label that it has learnt, so it is asked as if it had not seen it.
            answer = answer | answer.get("held_out", {})
            is_doubtful = _differs(given, answer, task, labels)
        cells = {guesses.PREDICTION: _label_cell(answer, task)}
        if not task.range:
            cells |= _certainty(answer, task)
        if has_unanswered or not task.range:
            cells[guesses.CHECK] = "yes" if is_doubtful or answer["label"] is None else ""
        source = guesses.PREDICTED if label_column else guesses.UNLABELLED
        source = guesses.UNANSWERED if answer["label"] is None else source
        cells[guesses.SOURCE] = source if given is None else guesses.GIVEN
        if explains:
            similar = answer.get("similar") or {}
            cells[guesses.SIMILAR_ID] = similar.get("id")
            cells[guesses.SIMILAR_TEXT] = similar.get("text")
        return cells

    names = {name: unused_name(name, first, stale) for name in added_cells(answers[0], None, False)}

    def changes() -> Iterator[tuple[int, Cells, Cells]]:
        for (number, row, given), answer, is_doubtful in zip(
            given_labels(), answers, doubtful.tolist(), strict=True
        ):
            cells = {names[n]: cell for n, cell in added_cells(answer, given, is_doubtful).items()}
            if label_column and given is None:
                guess = _label_cell(answer, task)
                is_class = guess is not None and not task.multi_label
                cells[label_column] = spelling.get(guess, guess) if is_class else guess
            yield number, row, cells

    write_changes(path, first, changes, names.values(), stale)


def _label_cell(answer: Cells, task: Task) -> Any:
    """An answer of no label is left blank, since an empty list would read back as the user's."""
    if not task.multi_label:
        return answer["label"]
    labels = answer["labels"] or None
    return task.label_separator.join(labels) if labels and task.label_separator else labels


def _is_stray(answer: Cells, task: Task) -> bool:
    """Whether the row is unlike every labelled one, and was given a class all the same."""
    return answer.get("unlike", False) and not task.none_label


def _differs(given: Any, answer: Cells, task: Task, labels: LabelSet) -> bool:
    if not task.multi_label:
        return labels.find(label_text(given)) != answer["label"]
    own, said = (cell_labels(cell, task, labels) for cell in (given, answer["labels"]))
    return own != said


def _confidence(answer: Cells, task: Task) -> float:
    chances = answer["probabilities"].values()
    return min(max(p, 1 - p) for p in chances) if task.multi_label else max(chances)


def _certainty(answer: Cells, task: Task) -> Cells:
    chances = answer["probabilities"]
    others = (label for label in chances if label not in answer.get("labels", [answer["label"]]))
    return {
        guesses.CONFIDENCE: round(_confidence(answer, task), 4) if chances else None,
        guesses.SECOND_CHOICE: max(others, key=chances.get, default=None),
        **{f"p_{label}": round(chances[label], 4) if chances else None for label in task.labels},
    }


def _least_sure(sureness: np.ndarray, share: float) -> np.ndarray:
    """Marks that share of the rows whose sureness is finite."""
    count = int(np.ceil(round(share * np.isfinite(sureness).sum(), 6)))
    marked = np.zeros(len(sureness), dtype=bool)
    marked[np.argsort(sureness, kind="stable")[:count]] = True
    return marked
