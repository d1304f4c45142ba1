"""The first table of Schick and Schütze (2021), and that of Le Scao and Rush (2021)."""

import math
from collections.abc import Iterator

from experiments.reproduce.cells import Cell, Figure, task_flags

TASKS = ("yelp_review_full", "ag_news", "yahoo_answers_topics", "mnli")
SUPERVISED = {
    10: (21.1, 25.0, 10.1, 34.2),
    50: (44.8, 82.1, 52.5, 45.6),
    100: (53.0, 86.0, 62.9, 47.9),
    1000: (63.0, 86.9, 70.5, 73.1),
}
PET = {
    10: (52.9, 87.5, 63.8, 41.8),
    50: (60.0, 86.3, 66.2, 63.9),
    100: (61.9, 88.3, 69.2, 74.7),
    1000: (64.8, 86.9, 72.7, 85.3),
}
IPET = {
    0: (56.7, 87.5, 70.7, 53.6),
    10: (57.6, 89.3, 70.7, 43.2),
    50: (60.7, 88.4, 69.7, 67.4),
    100: (62.9, 89.6, 71.2, 78.4),
}
ADVANTAGES = {
    "mnli": 3506, "boolq": 752, "cb": 90, "copa": 288, "multirc": 384, "rte": 282, "wic": -424,
    "wsc": 281,
}  # fmt: skip
PUBLISHED_SETTINGS = " --model FacebookAI/roberta-large --effort paper --max-length 256"
ACCURACY = ("metrics", "accuracy")


def pet_cells(paper: bool) -> Iterator[Cell]:
    settings = PUBLISHED_SETTINGS if paper else " --pool 400 --max-test 300"
    for place, task in enumerate(TASKS):
        for total in (0, *PET) if paper else [10, 0] * (task == "ag_news"):
            command = f"pet {task_flags(task, paper)} --total {total}{settings}"
            seeds = (13, 21, 42) if total and not paper else (42,)
            last_ensemble = Figure(("details", "stages", -2, *ACCURACY))
            if total in PET:
                figures = {
                    "supervised": Figure(
                        ("details", "stages", 0, *ACCURACY), SUPERVISED[total][place]
                    ),
                    "ensemble": last_ensemble,
                    "student": Figure(ACCURACY, PET[total][place]),
                }
                yield Cell(f"pet-{total}", task, [command], figures, seeds)
            if total in IPET:
                # Sets grow fivefold until they reach 1,000 rows. With no labels they start at 10.
                count = 1 + (not total) + math.ceil(math.log(1000 / (total or 10), 5))
                command += f" --generations {count if paper else 2 + (not total)} --no-baseline"
                figures = {
                    "first ensemble": Figure(("details", "stages", 0, *ACCURACY)),
                    "ensemble": last_ensemble,
                    "student": Figure(ACCURACY, IPET[total][place]),
                }
                yield Cell(f"ipet-{total}", task, [command], figures, seeds)


def advantage_cells(paper: bool) -> Iterator[Cell]:
    """The sizes are RTE's for every task, as far as its rows go."""
    settings = PUBLISHED_SETTINGS if paper else " --effort quick --max-length 128"
    for task in ADVANTAGES if paper else ["rte"]:
        figures = {"rows": Figure(("advantage",), ADVANTAGES[task], scale=1)}
        yield Cell("prompt", task, [f"advantage {task_flags(task, paper)}{settings}"], figures)
