"""`predict` and `evaluate` for a run whose answers are written."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

from promptkit.data.answer_files import gradable, read_rows
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.data.corpus import Data
from promptkit.data.files.tables import Table
from promptkit.data.splits import sample
from promptkit.errors import InputError, listed
from promptkit.feedback import note, progress
from promptkit.lazy import in_blocks
from promptkit.methods.optimize import metrics
from promptkit.methods.optimize.grading import Grader, row_results, warn_of_unanswered
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.setup import refuse_unused
from promptkit.methods.optimize.sheet import Output, check_output, write_sheet
from promptkit.methods.optimize.verdict import scores_of
from promptkit.methods.optimize.winner import TUNED_KIND, open_winner
from promptkit.methods.shared.setup import no_test_rows_left, whole_table
from promptkit.models import calls
from promptkit.models.options import Model
from promptkit.prompts import chat
from promptkit.runs.results import Result
from promptkit.selection.paired import score_interval
from promptkit.training.predictor import MANIFEST, Saved

_BLOCK_ROWS = 256
"""Requests are made for so many rows at a time, since each holds the whole prompt."""


def predict(saved: Saved, data: Data, server: Model, output: Output | None) -> Result:
    winner = open_winner(saved, server)
    task, table, rows = read_for_task(winner.task, data)
    if output:
        check_output(output, table, task, data.text_columns, rows)
    asked, outcomes = [row for row in rows if row.text], []
    with _paying_once(saved, table, server, len(asked)):
        blocks = list(in_blocks(asked, _BLOCK_ROWS))
        for block in progress(blocks, f"Answering {len(asked):,} rows"):
            outcomes += winner.outcomes([row.inputs for row in block])
        warn_of_unanswered(outcomes)
        remaining, predictions = iter(outcomes), []
        for row in rows:
            outcome = next(remaining) if row.text else None
            answer = outcome and task.cell_value(outcome.answer)
            confidence = outcome.reply.confidence if outcome and answer is not None else None
            predictions.append({"id": row.id, "answer": answer, "confidence": confidence})
        if output:
            write_sheet(output, table, task, rows, predictions)
    return Result(saved.used.count, predictions=predictions)


def evaluate(saved: Saved, data: Data, server: Model, metric: MetricLike, seed: int) -> Result:
    winner, used = open_winner(saved, server), saved.used
    metric = metrics.named(metric, data.metrics, saved.manifest["kind"] != TUNED_KIND)
    if not metric and saved.manifest["metric"] not in metrics.METRICS:
        raise InputError(
            f"The run was graded by {saved.manifest['metric']}, which is not saved with it. Name "
            "it with --metric."
        )
    metric = metric or str(saved.manifest["metric"])
    task, table, rows = read_for_task(winner.task, data)
    if not (labelled := gradable(rows, metrics.needs_answers(metric))):
        raise InputError(
            f"No row has an answer of yours in {task.answer_column}. Name the column with "
            "--label-column, or use predict instead."
        )
    if not (unseen := list(filterfalse(used.covers, labelled))):
        raise InputError(no_test_rows_left(len(labelled)))
    rows = sample(unseen, data.max_test, seed, "test")
    judge = metrics.Judge(winner.model, chat.contents(winner.prompt)[0])
    grading = metrics.open_metric(metric, judge)
    metrics.checked_identity(grading, task, rows)
    grader = Grader(winner.model, task, grading)
    with _paying_once(saved, table, server, len(rows) * grader.calls_per_row):
        blocks = progress(list(in_blocks(rows, _BLOCK_ROWS)), f"Scoring {len(rows):,} rows")
        outcomes = list(chain.from_iterable(grader.outcomes(winner.prompter, b) for b in blocks))
    low, high = score_interval(scores := scores_of(outcomes))
    return Result(
        used.count,
        metrics={"score": float(scores.mean())},
        n_test=len(rows),
        n_unanswered=warn_of_unanswered(outcomes) or None,
        n_seen=len(labelled) - len(unseen) or None,
        details={"metric": grading.name, "low": low, "high": high},
        row_results=row_results(rows, outcomes),
    )


def read_for_task(task: AnswerTask, data: Data) -> tuple[AnswerTask, Table, list[AnswerRow]]:
    """The task with the data's answer column, and the data's table and rows."""
    refuse_unused(data)
    columns = data.text_columns or task.input_columns
    if len(columns) != len(task.input_columns):
        raise InputError(
            f"Give --text-columns one column for each of {listed(task.input_columns)}."
        )
    task = replace(task, answer_column=data.label_column or task.answer_column)
    table = whole_table(replace(data, text_columns=columns))
    return task, table, read_rows(table, task, columns)


@contextmanager
def _paying_once(saved: Saved, table: Table, server: Model, most_calls: int) -> Iterator[None]:
    """If the work within stops early, its replies are kept for the next attempt."""
    note(f"This needs at most {most_calls:,} calls.")
    # The folder may have been given other weights since the last attempt.
    saved_at = str((saved.folder / MANIFEST).stat().st_mtime_ns)
    work = saved.folder.resolve(), saved_at, Path(table.source).resolve(), server.endpoint
    with calls.stored_until_done(*work):
        yield
