"""Which existing files an `--output` may replace."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, product
from pathlib import Path

from promptkit.data import guesses
from promptkit.data.columns import guess_label_column
from promptkit.data.files import workbooks
from promptkit.data.files.tables import Layout, Table, open_table
from promptkit.data.label_cells import rows_to_fill
from promptkit.data.sources import split_files
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings
from promptkit.prompts.example import cell_text
from promptkit.prompts.labels import label_key, label_text
from promptkit.prompts.task import Task

_BLOCK_ROWS = 50_000


def require_no_loss(
    path: Path, inputs: Iterable[str | Path], first_correction: Callable[[Table], int | None]
) -> None:
    """Refuse any file but an earlier output of ours in which `first_correction` finds no row.

    `inputs` may also hold names that are not paths.
    """
    if not path.exists():
        return
    # Unlike Path.exists, this takes a name that is too long to be a file's.
    files = [Path(name) for name in inputs if os.path.exists(name)]
    for folder, mismatched in product(filter(Path.is_dir, files), (False, True)):
        files += chain.from_iterable(split_files(folder, mismatched).values())
    if any(file.exists() and path.samefile(file) for file in files):
        raise InputError(f"{path} is an input, which is never overwritten. Choose another name.")
    is_ours = False
    with collect_warnings():  # The user needs no warnings about a file that is to be replaced.
        for earlier in _earlier_predictions(path):
            is_ours = True
            if (index := first_correction(earlier)) is not None:
                raise InputError(
                    f"{earlier.where(index)} holds a correction of yours, which would be lost. "
                    "Choose another name for --output, or delete the file."
                )
    if not is_ours and path.is_file() and path.stat().st_size:
        raise InputError(
            f"{path} is not an earlier output of promptkit's, and is never overwritten. Choose "
            "another name for --output, or delete the file."
        )


def _earlier_predictions(path: Path) -> Iterator[Table]:
    """The file's rows, a block at a time, if it is a table that `--output` wrote."""
    sheets: Iterable[str | None] = [None]
    if path.suffix.lower() in workbooks.SUFFIXES:
        with suppress(InputError):
            sheets = workbooks.read_sheets(path)
    for sheet in sheets:
        try:
            blocks = open_table(path, Layout([guesses.PREDICTION], sheet=sheet)).blocks(_BLOCK_ROWS)
            first = next(blocks)
        except InputError as error:
            with path.open("rb") as file:
                if guesses.SOURCE.encode() in file.readline(100_000):
                    raise InputError(
                        f"{path} holds predictions that were edited and cannot be read ({error}) "
                        "Choose another name for --output, or delete the file."
                    ) from error
            continue
        if guesses.added_columns(first):
            yield from chain([first], blocks)


def first_corrected_label(earlier: Table, task: Task, blocks: Iterable[Table]) -> int | None:
    """The index of a row that the user has changed or confirmed. `blocks` are the input's rows."""
    if retyped := guesses.retyped_predictions(earlier):
        return min(retyped)
    changed: set[int] = set()
    column = earlier.find(task.label_column)
    if column is None and guesses.added_column(earlier, guesses.SOURCE):
        with suppress(InputError):
            column = guess_label_column(earlier)
        # If we filled no column, one that looks like labels was only copied from the input.
        sources = earlier.values(guesses.added_column(earlier, guesses.SOURCE) or "")
        if column and guesses.UNLABELLED in sources and next(iter(blocks)).find(column):
            column = None
    if column is not None:
        labels = task.label_set
        unlabelled = rows_to_fill(earlier, column, labels)
        labelled = [index for index in range(len(earlier.rows)) if index not in unlabelled]
        changed |= guesses.guessed_and_corrected_rows(earlier, column, labels)[1] - unlabelled
        changed.update(_changed_since_check(earlier, column, labelled, task))
        changed.update(_missing_from_input(earlier, column, labelled, task, blocks))
    return min(changed, default=None)


def _changed_since_check(earlier: Table, column: str, rows: list[int], task: Task) -> Iterator[int]:
    """Labelled rows whose `check` is out of date: we set it where label and prediction differed."""
    check = guesses.added_column(earlier, guesses.CHECK)
    prediction = guesses.added_column(earlier, guesses.PREDICTION)
    if check is None or prediction is None:
        return
    classes = guesses.written_labels(earlier)
    for index in rows:
        row = earlier.rows[index]
        label, guess = label_text(row[column]), label_text(row[prediction])
        name = classes.find(label) or task.label_set.find(label)
        if guess and name and (label_key(name) != label_key(guess)) != bool(cell_text(row[check])):
            yield index


def _missing_from_input(
    earlier: Table, column: str, rows: list[int], task: Task, blocks: Iterable[Table]
) -> list[int]:
    """Rows that are labelled in the earlier output, and have no label in the input."""
    first = next(iter(blocks))
    input_column = first.find(column)
    added = [*guesses.added_columns(earlier), column]
    shared = [name for name in earlier.columns if name not in added and first.find(name)]
    # A spreadsheet may have rewritten the numbers and dates, so rows are matched by text.
    shared = [name for name in shared if name in map(earlier.find, task.fields)] or shared

    def texts(table: Table) -> list[tuple[str, ...]]:
        return list(zip(*(table.values(table.find(n) or n) for n in shared), strict=True))

    if not (rows and shared):
        return []
    earlier_texts = texts(earlier)
    texts_to_find = {earlier_texts[index] for index in rows}
    blank: set[tuple[str, ...]] = set()
    labelled: set[tuple[str, ...]] = set()
    for block in blocks:
        unlabelled = rows_to_fill(block, input_column, task.label_set) if input_column else None
        for index, text in enumerate(texts(block)):
            if text in texts_to_find:
                (blank if unlabelled is None or index in unlabelled else labelled).add(text)
    blank -= labelled
    return [index for index in rows if earlier_texts[index] in blank]
