"""The main table of Gao, Fisch and Chen (2021): 16 rows a class, and on `paper` roberta-large."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import promptkit
from experiments import sheets
from experiments.reproduce.cells import Cell, Figure, task_flags
from promptkit.methods.shared.setup import prepare

ROWS = (
    "majority",
    "zero-shot",
    "in-context",
    "head",
    "prompt",
    "demos",
    "auto",
    "auto-demos",
    "full",
)
PUBLISHED = {
    "sst2": (50.9, 83.6, 84.8, 81.4, 92.7, 92.6, 92.3, 93.0, 95.0),
    "sst5": (23.1, 35.0, 30.6, 43.9, 47.4, 50.6, 49.2, 49.5, 58.7),
    "mr": (50.0, 80.8, 80.5, 76.9, 87.0, 86.6, 85.5, 87.7, 90.8),
    "cr": (50.0, 79.5, 87.4, 75.8, 90.3, 90.2, 89.0, 91.0, 89.4),
    "mpqa": (50.0, 67.6, 63.8, 72.0, 84.7, 87.0, 85.8, 86.5, 87.8),
    "subj": (50.0, 51.4, 53.6, 90.8, 91.2, 92.3, 91.2, 91.4, 97.0),
    "trec": (18.8, 32.0, 26.2, 88.8, 84.8, 87.5, 88.2, 89.4, 97.4),
    "cola": (0.0, 2.0, -1.5, 33.9, 9.3, 18.7, 14.0, 21.8, 62.6),
    "mnli": (32.7, 50.8, 52.0, 45.8, 68.3, 70.7, 68.3, 70.0, 89.8),
    "snli": (33.8, 49.5, 47.1, 48.4, 77.2, 79.7, 77.1, 77.5, 92.6),
    "qnli": (49.5, 50.8, 53.8, 60.2, 64.5, 69.2, 68.3, 68.5, 93.3),
    "rte": (52.7, 51.3, 60.4, 54.4, 69.1, 68.7, 73.9, 71.1, 80.9),
    "mrpc": (81.2, 61.9, 45.7, 76.6, 74.5, 77.8, 76.2, 78.1, 91.4),
    "qqp": (0.0, 49.7, 36.1, 60.7, 65.5, 69.8, 67.0, 67.7, 81.7),
    "stsb": (None, -3.2, 14.3, 53.5, 71.0, 73.5, 75.0, 76.4, 91.9),
}
METRICS = {"cola": "matthews", "mrpc": "f1", "qqp": "f1", "stsb": "pearson"}


def majority(task: str, paper: bool) -> dict[str, Any]:
    data = promptkit.Data(None if paper else sheets.DATA / task, task)
    setup = prepare(data, promptkit.Prompts())
    commonest = Counter(row.label for row in setup.corpus.rows("train")).most_common(1)[0][0]
    rows = setup.corpus.rows("test")
    answer = np.where(np.array(setup.task.labels) == commonest, 0.0, -np.inf)
    return setup.scored(rows, np.tile(answer, (len(rows), 1)))


def cells(paper: bool) -> Iterator[Cell]:
    for task in [*PUBLISHED, "mnli_mm"] if paper else ["sst2", "mnli"]:
        given = task_flags(task, paper)
        given += " --model FacebookAI/roberta-large" if paper else " --max-test 200"
        few = f"{given} --k 16" + " --effort paper" * paper
        # Demonstrations make long inputs, so the small setting averages few draws of them.
        draws = (
            " --demo-draws 4" * (task in ("mnli", "mnli_mm", "snli", "qqp"))
            if paper
            else " --demo-draws 2"
        )
        searched = f"{few} --only-found" + ("" if paper else " --effort quick --max-test 20")
        search = f"search-templates {searched}" + " --generator google-t5/t5-3b" * paper
        # The paper's full-data schedule is not one that we could check, so this one is ours.
        full = " --updates 20000 --batch-size 16 --learning-rate 1e-5 --train-embeddings" * paper
        commands = {
            "majority": [partial(majority, task, paper)],
            "zero-shot": [f"zero-shot {given}"],
            # 32 rows do not fit in the model's 512 tokens.
            "in-context": [f"zero-shot {given} --in-context --k 4"],
            "head": [f"train {few} --method head"],
            "prompt": [f"train {few}"],
            "demos": [f"train {few} --demos{draws}"],
            "auto": [search, f"train {few} --pvps {{previous}}"],
            "auto-demos": [search, f"train {few} --pvps {{previous}} --demos{draws}"],
            "auto-words": [f"search-labels {searched}", f"train {few} --pvps {{previous}}"],
            "full": [f"train {given} --method head --k all{full}"],
        }
        known = dict(zip(ROWS, PUBLISHED.get(task, ()), strict=False))
        for row in commands:
            metric, once = METRICS.get(task, "accuracy"), row in ("majority", "zero-shot", "full")
            seeds = (42,) if once else (13, 21, 42, 87, 100)[: 5 if paper else 3]
            if (task, row) != ("stsb", "majority"):
                figures = {metric: Figure(("metrics", metric), known.get(row))}
                yield Cell(row, task, commands[row], figures, seeds)


def large_cells(paper: bool) -> Iterator[Cell]:
    """MNLI at the paper's model size, in five hours on one core. `paper` changes nothing.

    Each seed draws 400 test rows, which are the same in every row of the table.
    """
    train = f"train {task_flags('mnli', False)} --model FacebookAI/roberta-large"
    train += " --pattern lm-bff --max-test 400"
    # The paper's protocol, with its dev set, at the middle of its grid and a quarter as long.
    protocol = "--effort paper --updates 250 --batch-size 4 --learning-rate 2e-5"
    for row, flags, published in (
        ("default", "--k 16", 68.3),
        ("longer", "--k 16 --updates 100 --batch-size 4", 68.3),
        ("gentler", "--k 16 --updates 80 --learning-rate 1e-5", 68.3),
        ("dev-set", f"--k 16 {protocol}", 68.3),
        ("same-labels", "--k 32", 68.3),  # The paper has 16 more rows a class as its dev set.
        ("demos", "--k 16 --demos --demo-draws 1", 70.7),
    ):
        figures = {"accuracy": Figure(("metrics", "accuracy"), published)}
        yield Cell(row, "mnli", [f"{train} {flags}"], figures, (13, 21, 42))
