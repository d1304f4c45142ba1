"""The instruction search as a step of `fit`, in which its winner labels the blank rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data.corpus import Corpus, Data
from promptkit.errors import InputError, OutOfCalls
from promptkit.methods.search import instructions
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.searching import Searching
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import Generates
from promptkit.models.options import Model
from promptkit.models.served import calls
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import stock_pvps, words_from_names
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.training.prompting import PromptPredictor

_BLOCK = 16
"""Rows labelled at a time, so that a cap on calls loses few."""


def open_teacher(options: Model, task: Task, rows: Sequence[Example]) -> tuple[Any, PVP]:
    """The chat model and a plain question, once it is known to tell the labels' names apart."""
    if task.multi_label or not (words := words_from_names(task.classes)):
        raise InputError(
            "--teacher answers with one label's name, so it needs one label a row, and names that "
            "are words."
        )
    model = open_model(options, Generates, "--teacher", instructions.LENGTH)
    plain = next(pvp for pvp in stock_pvps(task.fields, words) if "Question" in str(pvp.template))
    ask(model, plain).check(rows)
    return model, plain


def most_calls(task: Task, rows: Sequence[Example], pool: int, effort: str) -> int:
    """The most requests that `label` sends."""
    amounts = SearchEffort.at(effort)
    candidates = 1 + instructions.most_candidates(amounts.instructions)
    judging = candidates * len(amounts.judges(rows, task))
    return judging + instructions.most_calls_to_propose(amounts.instructions) + pool


def label(
    task: Task,
    rows: Sequence[Example],
    pool: Sequence[Example],
    options: Model,
    effort: str,
    trials: Trials,
    seed: int,
) -> tuple[PVP, np.ndarray]:
    """The best prompt on `rows`, and its logits for as many of the pool's rows as calls allow."""
    model, plain = open_teacher(options, task, [*rows, *pool])
    setup = Setup(Corpus(task, Data(k="all"), {}, {"train": list(rows)}), [plain], [])
    amounts = replace(SearchEffort.at(effort), published=False)
    searching = Searching.start(setup, Job(seed, trials, Path()), model, amounts, "cv")
    contest, winner = searching.contest, PromptPredictor(task, ask(model, plain))
    # With a class that has no row, neither a choice nor a calibration would be fair to it.
    if {row.label for row in rows} == set(task.labels):
        shown = instructions.shown_rows(searching.ranker.rows)
        judges = [row for row in searching.ranker.rows if row not in shown]
        with calls.reserving(min(len(pool), max(calls.left() or 0, 0) // 2)):
            ranker = replace(searching.ranker, rows=judges)
            found = instructions.propose(model, searching, [plain], shown, ranker)
            pvps = [plain, *(pvp for pvp, _ in found)]
            if ranking := contest.rank(pvps, judges):
                winner = contest.winner(pvps, judges, ranking[:1])
    contest.scores.is_final, blocks = True, [np.zeros((0, len(task.labels)))]
    with suppress(OutOfCalls):
        for start in range(0, len(pool), _BLOCK):
            blocks.append(contest.log_probs(winner, pool[start : start + _BLOCK]))
    # A row with no answer favours no label.
    return winner.prompted.pvp, np.nan_to_num(np.concatenate(blocks), neginf=0)
