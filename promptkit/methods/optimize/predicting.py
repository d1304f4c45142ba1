"""`predict` and `evaluate` for a run of `optimize`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from promptkit.data import answer_sheets, guesses
from promptkit.data.answer_files import gradable, read_rows
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.data.corpus import Data
from promptkit.data.files.overwriting import require_no_loss
from promptkit.data.files.tables import Table
from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.feedback import note, progress
from promptkit.json_types import JsonObject
from promptkit.lazy import in_blocks
from promptkit.methods.optimize import metrics
from promptkit.methods.optimize.grading import Grader, warn_of_unanswered
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.verdict import scores_of
from promptkit.methods.optimize.winner import OptimizedPrompt, open_winner
from promptkit.methods.shared import sheets
from promptkit.methods.shared.setup import no_test_rows_left
from promptkit.models.options import Model
from promptkit.models.served import calls
from promptkit.prompts import chat
from promptkit.runs.results import Result
from promptkit.selection.paired import score_interval
from promptkit.training.labels_used import fingerprints_of
from promptkit.training.predictor import Saved

_BLOCK_ROWS = 256
"""Requests are made for so many rows at a time, since each holds the whole prompt."""


def predict(
    saved: Saved,
    data: Data,
    table: Table,
    server: Model,
    output: Path | None,
    inputs: Iterable[str | Path],
    check_share: float,
) -> Result:
    """`inputs` are the files and folders that `output` must leave alone."""
    winner = _for_columns(open_winner(saved, server), data)
    task, rows = winner.task, read_rows(table, winner.task)
    if output:
        sheets.check_format(output, [table])
        require_no_loss(output, inputs, lambda earlier: _first_correction(earlier, task, rows))
    asked, outcomes = [row for row in rows if row.text], []
    with _paying_once(saved, table, server, len(asked)):
        for block in progress(list(in_blocks(asked, _BLOCK_ROWS)), "Blocks of rows"):
            outcomes += winner.outcomes([row.inputs for row in block])
        warn_of_unanswered(outcomes)
        remaining, predictions = iter(outcomes), []
        for row in rows:
            outcome = next(remaining) if row.text else None
            answer = outcome and task.cell_value(outcome.answer)
            confidence = outcome.reply.confidence if outcome and answer is not None else None
            predictions.append({"id": row.id, "answer": answer, "confidence": confidence})
        if output:
            _write_sheet(output, table, task, rows, predictions, check_share)
    return Result(saved.used.count, predictions=predictions)


def evaluate(
    saved: Saved, data: Data, table: Table, server: Model, metric: MetricLike, seed: int
) -> Result:
    winner, used = _for_columns(open_winner(saved, server), data), saved.used
    metric = metric or next(iter(data.metrics), None)
    if data.metrics[1:]:
        raise InputError("A run of optimize is scored by one --metric at a time.")
    if not metric and saved.manifest["metric"] not in metrics.METRICS:
        raise InputError(
            f"The run was graded by {saved.manifest['metric']}, which is not saved with it. Name "
            "it with --metric."
        )
    metric = metric or str(saved.manifest["metric"])
    task, instructions = winner.task, chat.contents(winner.prompt)[0]
    if not (labelled := gradable(read_rows(table, task), metrics.needs_answers(metric))):
        raise InputError(
            f"No row has an answer of yours in {task.answer_column}. Name the column with "
            "--label-column, or use predict instead."
        )
    if not (unseen := [r for r in labelled if not used.fingerprints & fingerprints_of(r.text)]):
        raise InputError(no_test_rows_left(len(labelled)))
    rows = sample(unseen, data.max_test, seed, "test")
    grading = metrics.open_metric(metric, metrics.Judge(winner.model, instructions))
    metrics.checked_identity(grading, task, rows)
    grader = Grader(winner.model, task, grading)
    with _paying_once(saved, table, server, len(rows) * grader.calls_per_row):
        blocks = progress(list(in_blocks(rows, _BLOCK_ROWS)), "Blocks of rows")
        outcomes = [
            outcome for rows in blocks for outcome in grader.outcomes(winner.prompter, rows)
        ]
    low, high = score_interval(scores := scores_of(outcomes))
    return Result(
        used.count,
        metrics={"score": float(scores.mean())},
        n_test=len(rows),
        n_unanswered=warn_of_unanswered(outcomes) or None,
        n_seen=len(labelled) - len(unseen) or None,
        details={"metric": grading.name, "low": low, "high": high},
    )


def _for_columns(winner: OptimizedPrompt, data: Data) -> OptimizedPrompt:
    if data.text_columns:
        columns = ", ".join(winner.task.input_columns)
        raise InputError(
            f"This prompt reads {columns}. Name the file's columns so, and drop --text-columns."
        )
    answer_column = data.label_column or winner.task.answer_column
    return replace(winner, task=replace(winner.task, answer_column=answer_column))


@contextmanager
def _paying_once(saved: Saved, table: Table, server: Model, most_calls: int) -> Iterator[None]:
    """If the work within stops early, its replies are kept for the next attempt."""
    note(f"This needs at most {most_calls:,} calls.")
    with calls.stored_until_done(
        saved.folder.resolve(), Path(table.source).resolve(), server.endpoint
    ):
        yield


def _first_correction(earlier: Table, task: AnswerTask, rows: Sequence[AnswerRow]) -> int | None:
    """The index of a row of an earlier output with an answer of the user's that `rows` lack."""
    given = {(row.text, chat.as_text(row.answer)) for row in rows}
    earlier_rows = enumerate(read_rows(earlier, task))
    edited = (
        n
        for n, row in earlier_rows
        if (row.text, chat.as_text(row.answer)) not in given and row.answer is not None
    )
    return next(edited, None)


def _write_sheet(
    path: Path,
    table: Table,
    task: AnswerTask,
    rows: Sequence[AnswerRow],
    predictions: Sequence[JsonObject],
    check_share: float,
) -> None:
    """The table with its blank answers filled, a column for each field, and the rows to check."""
    stale = answer_sheets.our_columns(table)
    answer_column = table.find(task.answer_column) or task.answer_column
    fields = [answer_sheets.field_cells(prediction["answer"]) for prediction in predictions]
    paths = list(dict.fromkeys(path for cells in fields for path in cells))
    marks = [guesses.CONFIDENCE, guesses.CHECK, guesses.SOURCE]
    taken = replace(table, columns=(*table.columns, answer_column))
    names = {name: sheets.unused_name(name, taken, stale) for name in (guesses.PREDICTION, *marks)}
    taken = replace(taken, columns=(*taken.columns, *names.values()))
    kept_stale = [name for name in stale if name not in names.values()]
    field_names = {path: sheets.unused_name(path, taken, kept_stale) for path in paths}
    confidences = [
        p["confidence"] if row.answer is None and p["confidence"] is not None else np.inf
        for row, p in zip(rows, predictions, strict=True)
    ]
    doubtful = sheets.least_confident(np.array(confidences), check_share)

    def cells(index: int) -> JsonObject:
        given, (_, answer, confidence) = rows[index].answer, predictions[index].values()
        source = guesses.UNANSWERED if answer is None else guesses.PREDICTED
        is_unchanged = answer_sheets.is_same(table.rows[index].get(answer_column), given)
        return {
            **(
                {answer_column: answer}
                if given is None
                else {}
                if is_unchanged
                else {answer_column: given}
            ),
            names[guesses.PREDICTION]: answer,
            **{name: fields[index].get(path) for path, name in field_names.items()},
            names[guesses.CONFIDENCE]: confidence and round(confidence, 4),
            names[guesses.CHECK]: "yes" if doubtful[index] or answer is None else "",
            names[guesses.SOURCE]: source if given is None else guesses.GIVEN,
        }

    def changes() -> Iterator[tuple[int, JsonObject, JsonObject]]:
        return ((table.numbers[n], row, cells(n)) for n, row in enumerate(table.rows))

    added = [name for name in cells(0) if name in stale or not table.find(name)]
    sheets.write_changes(path, table, changes, added, stale)
