"""Whether a search's winner fine-tunes as well as the hand-written prompt. It resumes.

The winners are those that `experiments.search.masked` recorded, and each is tuned on the labels
that found it.
"""

import tempfile
from functools import partial
from pathlib import Path

import promptkit
from experiments import record
from experiments.search import masked, tasks
from promptkit.cli.allocator import keep_freed_memory

RESULTS = Path(__file__).parent / "results" / "tuned.jsonl"


def measure(task: str, seed: int, template: str) -> dict[str, float]:
    given, test = tasks.HAND_WRITTEN[task], tasks.rows(task, "test")[: masked.TEST_ROWS]
    with tempfile.TemporaryDirectory() as folder:
        data = tasks.data(task, test, Path(folder), len(given.labels))
        run = promptkit.Run(f"{folder}/run", seeds=[seed], effort="quick")
        tuned = promptkit.train(data, promptkit.PVP(template, given.label_words), run=run)
    return {"accuracy": tuned.metrics["accuracy"]}


if __name__ == "__main__":
    keep_freed_memory()
    for found in record.read(masked.RESULTS):
        if (task := found["task"]) in ("sst2", "mpqa") and found["effort"] == "quick":
            for template in (tasks.HAND_WRITTEN[task].template, found["blend"][0]):
                key = {"task": task, "seed": found["seed"], "template": template}
                record.once(RESULTS, key, partial(measure, **key))
