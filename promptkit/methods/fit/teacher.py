"""A chat model as teacher: search for its best instruction, then have it label the blank rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from promptkit.data.corpus import Corpus, Data
from promptkit.errors import RAISE_THE_CAP, InputError, OutOfCalls
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.fit.blend import HeadsLearner
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.options import FitEffort
from promptkit.methods.fit.pool import heads_on_pool, pseudo_labels
from promptkit.methods.fit.readings import Readings
from promptkit.methods.search import chat_templates
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.searching import Searching
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models import calls
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import Chats, ScoresSlots
from promptkit.models.options import IN_CONTEXT_LENGTH, Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import stock_pvps, words_from_names
from promptkit.prompts.task import Task
from promptkit.training.prompting import PromptPredictor

_BLOCK = 16
"""Rows labelled at a time. Reaching --max-calls loses the block in progress."""


def open_teacher(options: Model, task: Task, rows: Sequence[Example]) -> tuple[Chats, PVP]:
    """The chat model and a plain question, checked to suit the labels and the `rows`."""
    if task.multi_label or not (words := words_from_names(task.classes)):
        raise InputError(
            "--teacher answers with one label's name, so it needs one label a row, and names that "
            "are words."
        )
    model = open_model(options, Chats, "--teacher", IN_CONTEXT_LENGTH)
    plain = next(pvp for pvp in stock_pvps(task.fields, words) if "Question" in str(pvp.template))
    assert isinstance(model, ScoresSlots)
    ask(model, plain).check(rows)
    return model, plain


def most_calls(task: Task, rows: Sequence[Example], effort: str) -> int:
    """The most requests that one seed sends to a served teacher."""
    amounts = SearchEffort.at(effort)
    candidates = 1 + chat_templates.most_candidates(amounts.rounds)
    ranking_calls = candidates * len(amounts.judges(rows, task))
    proposing_calls = chat_templates.most_calls_to_propose(amounts.rounds)
    return ranking_calls + proposing_calls + FitEffort.at(effort).taught_rows


def label_pool(readings: Readings, options: Model) -> JsonObject:
    """Set `readings.teacher_logits`, and return the result's `chosen["teacher"]`."""
    task, rows, pool = readings.task, readings.rows, readings.pool[: readings.effort.taught_rows]
    model, plain = open_teacher(options, task, [*rows, *pool])
    assert isinstance(model, ScoresSlots)
    setup = Setup(Corpus(task, Data(k="all"), {}, {"train": list(rows)}), [plain], [])
    amounts = replace(SearchEffort.at(readings.recipe.effort), published=False)
    job = Job(readings.seed, readings.trials.within("teacher"), Path())
    searching = Searching.start(setup, job, model, amounts, "cv")
    contest, winner = searching.contest, PromptPredictor(task, ask(model, plain))
    # With a class that has no row, neither a choice nor a calibration would be fair to it.
    if {row.label for row in rows} == set(task.labels):
        shown_rows = chat_templates.shown_rows(searching.ranker.rows)
        validation_rows = [row for row in searching.ranker.rows if row not in shown_rows]
        with calls.reserving(min(len(pool), max(calls.left() or 0, 0) // 2)):
            ranker = replace(searching.ranker, rows=validation_rows)
            proposed = chat_templates.propose(model, searching, [plain], shown_rows, ranker)
            pvps = [plain, *(pvp for pvp, _ in proposed)]
            if ranking := contest.rank(pvps, validation_rows):
                winner = contest.winner(pvps, validation_rows, ranking[:1])
    contest.scores.is_final, blocks = True, [np.zeros((0, len(task.labels)))]
    with suppress(OutOfCalls):
        for start in range(0, len(pool), _BLOCK):
            blocks.append(contest.log_probs(winner, pool[start : start + _BLOCK]))
    # A row with no answer favours no label.
    readings.teacher_logits = np.nan_to_num(np.concatenate(blocks), neginf=0)
    if (labelled_count := len(readings.teacher_logits)) < len(pool):
        warn(
            f"The teacher stopped at --max-calls, with {labelled_count} of {len(pool)} blank "
            f"rows labelled. {RAISE_THE_CAP}"
        )
    pvp = winner.prompted.pvp
    system = {"system": pvp.edited_system} if pvp.edited_system else {}
    return {"model": options.name, "template": pvp.template, **system, "rows": labelled_count}


class TeacherLearner(HeadsLearner):
    """Heads fitted on the teacher's answers alone, so every labelled row is held out from them."""

    name = "teacher"

    def suits(self, readings: Readings) -> bool:
        return len(readings.teacher_logits) > 1

    def heads(self, readings: Readings, indices: Sequence[int]) -> tuple[Heads, int]:
        pool_targets = pseudo_labels(readings.teacher_logits, readings.targets)
        return heads_on_pool(readings, "teacher", [], pool_targets)
