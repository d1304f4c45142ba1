"""Distilling, writing, checking and measuring an export."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from promptkit import files, process_group
from promptkit.data.targets import answered, predicted_mask
from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.methods.export import networks
from promptkit.methods.export.folder import DIGESTS, README, digests, require_unedited
from promptkit.methods.export.networks import Network
from promptkit.methods.export.readme import ExportDetails, GraphDetails, readme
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

_CHECKED_SHARE, _MOST_CHECKED, _TIMED_ROWS = 0.15, 500, 30
_TOLERANCE, _INT8_LOSS, _GOOD_AGREEMENT = 1e-4, 0.01, 0.9
_LEARNING_RATE, _BATCH = 1e-4, 16
_ENOUGH_ROWS, _ROWS_PER_CLASS = 500, 10


def write(
    saved: Saved,
    teacher: Predictor,
    rows: Sequence[Example],
    folder: Path,
    student: str,
    passes: int,
    seed: int,
) -> Result:
    """`rows` are in random order. The first are held out, to measure the agreement on."""
    is_small = isinstance(teacher, HeadPredictor) and networks.is_small(teacher)
    task, skips_distilling = teacher.task, is_small and not student
    if student:  # Checked before the teacher spends time on the rows.
        open_model(Model(student), Tunable, "export").require_masked("--student")
    rows = rows[:_MOST_CHECKED] if skips_distilling else rows
    log_probs = Trials().scores("teaching", rows, teacher.log_probs)
    usable = np.flatnonzero(answered(log_probs)).tolist()
    if len(usable) < 2:
        raise InputError(
            "The model skips these rows or gives them no answer, so there is nothing to learn from."
        )
    rows, log_probs = [rows[n] for n in usable], log_probs[usable]
    checked_count, exported = len(rows), teacher
    if not skips_distilling:
        checked_count = min(int(np.ceil(_CHECKED_SHARE * len(rows))), _MOST_CHECKED)
        student = student or language.student_for(rows)
        training_rows, training_log_probs = rows[checked_count:], log_probs[checked_count:]
        exported = _distilled(task, student, training_rows, training_log_probs, passes, seed)
    assert isinstance(exported, HeadPredictor)
    network = Network(exported, len(task.fields) == 2)
    inputs = as_inputs(rows[:checked_count], network.pairs)
    teacher_labels = predicted_mask(log_probs[:checked_count], task.multi_label)

    def save() -> ExportDetails:
        with model_folder.replacing(folder) as scratch:
            network.save(scratch)
            graphs, difference = _measured(network, scratch, inputs, teacher_labels)
            details = ExportDetails(
                student=student or None,
                learnt_rows=len(rows) - checked_count,
                checked_rows=checked_count,
                graphs=graphs,
                difference_from_torch=difference,
            )
            files.write_text(scratch / README, readme(task, network.pairs, details))
            entries = {"kind": KIND, "pairs": network.pairs, **saved.used.entries()}
            entries |= {k: v for k, v in saved.manifest.items() if k in ("classes", "as_matrix")}
            entries |= {"task": task.to_dict(), DIGESTS: digests(scratch)}
            model_folder.write_manifest(scratch, entries)
            require_unedited(folder)  # The user has had the whole training's time to edit it.
        return details

    details = process_group.current().lead(save)
    if (agreement := details["graphs"][0]["agreement"]) < _GOOD_AGREEMENT:
        warn(
            f"The export gives the original's answer on only {agreement:.0%} of {checked_count} "
            "rows. Compare the two with evaluate. More rows in --data, or a larger --student, "
            "bring them closer."
        )
    return Result(saved.used.count, agreement=agreement, details={**details, "folder": str(folder)})


def _distilled(
    task: Task, name: str, rows: Sequence[Example], log_probs: np.ndarray, passes: int, seed: int
) -> HeadPredictor:
    note(f"Student: {name}.")
    if len(rows) < (advised := max(_ROWS_PER_CLASS * len(task.labels), _ENOUGH_ROWS)):
        warn(
            f"The student has only {len(rows)} rows to learn from. Give --data {advised:,} or more "
            "like those that it will meet; they need no labels."
        )
    if task.fields[2:]:  # A tokenizer takes one text or two.
        rows = [Example({"text": row.text}, ("text",)) for row in rows]
    student, updates = HeadPredictor.new(task, Model(name)), passes * max(len(rows) // _BATCH, 20)
    student.learn_from(rows, np.exp(log_probs), Plan(updates, _LEARNING_RATE, _BATCH), seed)
    return student


def _measured(
    network: Network, folder: Path, inputs: list[Input], teacher_labels: np.ndarray
) -> tuple[list[GraphDetails], float]:
    """Each graph's details and the difference from torch. Adds an int8 graph if it is as good."""

    def measure(name: str) -> GraphDetails:
        graph, times = Graph(folder, name), []
        log_probs = np.log(graph.probabilities(inputs).clip(1e-30))
        labels = predicted_mask(log_probs, network.task.multi_label)
        for row in inputs[:_TIMED_ROWS]:
            start = time.perf_counter()
            graph.probabilities([row])
            times.append(time.perf_counter() - start)
        return {
            "file": name,
            "agreement": float((labels == teacher_labels).all(axis=1).mean()),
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
    return graphs, difference


def _largest_difference(network: Network, graph: Graph, inputs: list[Input]) -> float:
    """Between the graph on batches of mixed lengths, and torch on each row alone and unpadded."""
    ordered = sorted(inputs, key=lambda row: len(str(row)))
    rows = [ordered[n] for n in np.linspace(0, len(ordered) - 1, 12).astype(int)]
    # One row is made long enough to be cut, and goes in no batch, where it would pad the rest.
    longest = rows[-1] if isinstance(rows[-1], tuple) else " ".join([rows[-1]] * network.length)
    expected = np.vstack([network.probabilities(graph.encode([row])) for row in (*rows, longest)])
    last = graph.probabilities([longest])
    batched = [np.vstack([graph.probabilities(rows, size), last]) for size in (1, 5, 12)]
    return float(np.abs(np.array(batched) - expected).max())
