"""`promptkit suggest`: the blank rows that are most worth labelling next."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from promptkit import process_group
from promptkit.data import columns, examples, guesses
from promptkit.data.corpus import Data
from promptkit.data.files.tables import Table
from promptkit.data.label_cells import rows_to_fill
from promptkit.data.splits import sample
from promptkit.errors import InputError, require_at_least
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods import predict
from promptkit.methods.fit.options import HARD_ROWS
from promptkit.methods.shared import sheets
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import as_data, whole_table
from promptkit.prompts.task import Task
from promptkit.runs.options import DEFAULT_SEED
from promptkit.runs.results import Result
from promptkit.training.predictor import find_any_model

_LEAST_READ, _READ_PER_PICK = 3000, 6


@reporting
def suggest(
    run: str | Path | None = None,
    data: Data | str | Path | None = None,
    *,
    count: int = 20,
    output: str | Path | None = None,
    embedder: str | None = None,
    seed: int = DEFAULT_SEED,
) -> Result:
    """Pick the blank rows to label next: typical ones, or those that a model is unsure of.

    Args:
        run: A run folder or a saved model's folder. With none, the rows are typical of the file.
        data: A `Data`, or the path of a file.
        count: How many rows to pick.
        output: Write the file's rows to this file, with the picked ones marked in a new column.
        embedder: The sentence-transformers model that groups similar rows. By default the run's,
            or one for the text's language.
        seed: Seeds the grouping, and the sample that is read of a large file.

    Returns:
        The picked `rows`, each with its `id`, its `text` and the `reason`.

    Example:
        >>> [row["reason"] for row in suggest(data="unlabelled.csv", count=2).rows]
        ['typical', 'typical']
    """
    require_at_least(1, count=count)
    if data is None:
        raise InputError("Name the rows with --data, or data= in Python.")
    saved, data = None, as_data(data)
    if run is None:
        table = whole_table(data)
        task = _task_of(table, data)
    else:
        saved, task = predict.classifier_and_task(find_any_model(run), run, data)
        table = whole_table(data, task)
    rows = examples.read_examples(table, task, None, data.text_columns, with_labels=False)[1]
    if output is not None:
        inputs = [*data.paths(task), *(predict.model_folders(saved) if saved else ())]
        sheets.check_output(Path(output), inputs, task, [table])
    unlabelled = _unlabelled(table, task)
    labelled = [row for n, row in enumerate(rows) if row.text and n not in unlabelled]
    # A text is worth labelling once, however often it is repeated.
    skipped_texts = {row.text for row in labelled} | {""}
    first_by_text = {rows[n].text: rows[n] for n in sorted(unlabelled, reverse=True)}
    blanks = [row for row in reversed(first_by_text.values()) if row.text not in skipped_texts]
    if not blanks:
        raise InputError(f"Every text of {table.source} has a label, so there is none to suggest.")
    if len(blanks) < count:
        warn(f"Only {len(blanks)} different texts are blank, so all of them are suggested.")
    sample_size = max(_LEAST_READ, _READ_PER_PICK * count)
    blanks, labelled = (sample(group, sample_size, seed, "suggest") for group in (blanks, labelled))

    from promptkit.methods.suggest.picking import pick

    picked = pick(saved, blanks, labelled, count, embedder, seed)
    if saved:
        warn(f"These rows were picked for being hard, which will affect fit. {HARD_ROWS}")
    if output is not None and process_group.current().leads:
        _mark(Path(output), table, task, {row.place - 1: reason for row, reason in picked})
    entries = [{"id": row.id, "reason": reason, "text": row.text} for row, reason in picked]
    return Result(saved.manifest.get("labels_used", 0) if saved else 0, rows=entries)


def _task_of(table: Table, data: Data) -> Task:
    """The columns of a file that may have no labels yet."""
    texts = [columns.require_column(table, name) for name in data.text_columns]
    label = data.label_column and columns.require_column(table, data.label_column)
    label = label or columns.guess_label_column(table, texts)
    fields = tuple(texts) or columns.guess_text_columns(table, label)
    task = Task("rows", fields, (), label_column=label or "label")
    task = replace(task, label_separator=data.label_separator)
    return replace(task, multi_label=examples.has_several_labels(table, task, None))


def _unlabelled(table: Table, task: Task) -> set[int]:
    if not (column := table.find(task.label_column)):
        return set(range(len(table.rows)))
    cells = {n: table.rows[n][column] for n in rows_to_fill(table, column, task.label_set)}
    return {n for n, cell in cells.items() if not examples.has_no_labels(cell, task)}


def _mark(path: Path, table: Table, task: Task, reasons: dict[int, str]) -> None:
    """Write the table with the reasons in a column, and with one for labels if it has none."""
    stale = list(filter(None, [guesses.added_column(table, guesses.TO_LABEL)]))
    column = sheets.unused_name(guesses.TO_LABEL, table, stale)
    label_columns = [] if table.find(task.label_column) else [task.label_column]

    def changes() -> Iterator[tuple[int, JsonObject, JsonObject]]:
        for index, (number, row) in enumerate(zip(table.numbers, table.rows, strict=True)):
            yield number, row, {**dict.fromkeys(label_columns), column: reasons.get(index)}

    sheets.write_changes(path, table, changes, [*label_columns, column], stale)
