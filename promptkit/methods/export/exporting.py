"""Distilling, writing, checking and measuring an export."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from promptkit import files, process_group
from promptkit.data.targets import answered, decided
from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.methods.export import networks
from promptkit.methods.export.folder import DIGESTS, README, digests, require_unedited
from promptkit.methods.export.networks import Network
from promptkit.methods.export.readme import readme
from promptkit.methods.shared import language
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.exported import GRAPH, KIND, SMALL_GRAPH, Graph, Input
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.runs import model_folder
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials
from promptkit.training.exported import as_inputs
from promptkit.training.head import HeadPredictor
from promptkit.training.options import Plan
from promptkit.training.predictor import Predictor, Saved

_CHECKED_SHARE, _MOST_CHECKED, _TIMED = 0.15, 500, 30
_TOLERANCE, _INT8_LOSS, _GOOD_AGREEMENT = 1e-4, 0.01, 0.9
_LEARNING_RATE, _BATCH = 1e-4, 16
_ENOUGH_ROWS, _ROWS_A_CLASS = 500, 10


def write(
    saved: Saved,
    teacher: Predictor,
    rows: Sequence[Example],
    folder: Path,
    student: str,
    passes: int,
    seed: int,
) -> Result:
    """`rows` are in random order. The first are kept back, to measure the agreement on."""
    is_small = isinstance(teacher, HeadPredictor) and networks.is_small(teacher)
    task, as_it_is = teacher.task, is_small and not student
    if student:  # Before the teacher's long work.
        open_model(Model(student), Tunable, "export").require_masked("--student")
    rows = rows[:_MOST_CHECKED] if as_it_is else rows
    answers = Trials().scores("teaching", rows, teacher.log_probs)
    usable = np.flatnonzero(answered(answers)).tolist()
    if len(usable) < 2:
        raise InputError(
            "The model skips these rows or gives them no answer, so there is nothing to learn from."
        )
    rows, answers = [rows[n] for n in usable], answers[usable]
    kept = len(rows) if as_it_is else min(int(np.ceil(_CHECKED_SHARE * len(rows))), _MOST_CHECKED)
    facts: dict[str, Any] = {"student": None, "learnt_rows": len(rows) - kept, "checked_rows": kept}
    if not as_it_is:
        facts["student"] = name = student or language.student_for(rows)
        teacher = _distilled(task, name, rows[kept:], answers[kept:], passes, seed)
    assert isinstance(teacher, HeadPredictor)
    network, said = (
        Network(teacher, len(task.fields) == 2),
        decided(answers[:kept], task.multi_label),
    )
    inputs = as_inputs(rows[:kept], network.pairs)

    def save() -> dict[str, Any]:
        with model_folder.replacing(folder) as scratch:
            network.save(scratch)
            found = {**facts, **_measured(network, scratch, inputs, said)}
            files.write_text(scratch / README, readme(task, network.pairs, found))
            spelling = {
                key: own for key, own in saved.manifest.items() if key in ("classes", "as_matrix")
            }
            entries = {"kind": KIND, "pairs": network.pairs, **saved.used.entries(), **spelling}
            entries |= {"task": task.to_dict(), DIGESTS: digests(scratch)}
            model_folder.write_manifest(scratch, entries)
            require_unedited(folder)  # The user has had the whole training's time to edit it.
        return found

    details = process_group.current().lead(save)
    if (agreement := details["graphs"][0]["agreement"]) < _GOOD_AGREEMENT:
        warn(
            f"The export gives the original's answer on only {agreement:.0%} of {kept} rows. "
            "Compare the two with evaluate. More rows in --data, or a larger --student, bring "
            "them closer."
        )
    return Result(saved.used.count, agreement=agreement, details={**details, "folder": str(folder)})


def _distilled(
    task: Task, name: str, rows: Sequence[Example], answers: np.ndarray, passes: int, seed: int
) -> HeadPredictor:
    note(f"Student: {name}.")
    if len(rows) < (enough := max(_ROWS_A_CLASS * len(task.labels), _ENOUGH_ROWS)):
        warn(
            f"The student has only {len(rows)} rows to learn from. Give --data {enough:,} or more "
            "like those that it will meet; they need no labels."
        )
    if task.fields[2:]:  # A tokenizer takes one text or two.
        rows = [Example({"text": row.text}, ("text",)) for row in rows]
    student, updates = HeadPredictor.new(task, Model(name)), passes * max(len(rows) // _BATCH, 20)
    student.learn_from(rows, np.exp(answers), Plan(updates, _LEARNING_RATE, _BATCH), seed)
    return student


def _measured(
    network: Network, folder: Path, inputs: list[Input], said: np.ndarray
) -> dict[str, Any]:
    """Check the graph, and add an int8 one if it answers as well."""

    def measure(name: str) -> dict[str, Any]:
        graph, times = Graph(folder, name), []
        answers = decided(np.log(graph.probabilities(inputs).clip(1e-30)), network.task.multi_label)
        for own in inputs[:_TIMED]:
            start = time.perf_counter()
            graph.probabilities([own])
            times.append(time.perf_counter() - start)
        return {
            "file": name,
            "agreement": float((answers == said).all(axis=1).mean()),
            "megabytes": round((folder / name).stat().st_size / 1e6, 1),
            "milliseconds_a_row": round(1000 * median(times), 2),
        }

    difference = _largest_difference(network, Graph(folder), inputs)
    if not difference <= _TOLERANCE:
        raise InputError(
            f"The graph's probabilities differ from torch's by {difference:.2g}, so nothing was "
            "written. Name another encoder with --student."
        )
    networks.save_int8(folder)
    graphs = [measure(GRAPH), measure(SMALL_GRAPH)]
    if graphs[1]["agreement"] < graphs[0]["agreement"] - _INT8_LOSS:
        note(f"int8 weights are left out: their agreement is {graphs.pop()['agreement']:.3f}.")
        (folder / SMALL_GRAPH).unlink()
    return {"graphs": graphs, "difference_from_torch": difference}


def _largest_difference(network: Network, graph: Graph, inputs: list[Input]) -> float:
    """Between the graph on batches of mixed lengths, and torch on each row alone and unpadded."""
    ordered = sorted(inputs, key=lambda own: len(str(own)))
    some = [ordered[n] for n in np.linspace(0, len(ordered) - 1, 12).astype(int)]
    # One row is made long enough to be cut, and goes in no batch, where it would pad the rest.
    longest = some[-1] if isinstance(some[-1], tuple) else " ".join([some[-1]] * network.length)
    plain = np.concatenate([network.probabilities(graph.encode([own])) for own in (*some, longest)])
    last = graph.probabilities([longest])
    batched = (np.concatenate([graph.probabilities(some, size), last]) for size in (1, 5, 12))
    return float(np.max([np.abs(own - plain).max() for own in batched]))
