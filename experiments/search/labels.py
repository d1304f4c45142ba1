"""`search-labels` on frozen roberta-base with no test rows: its `estimate`, and then the truth."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record
from experiments.search import masked, tasks
from promptkit.cli.allocator import keep_freed_memory

RESULTS = Path(__file__).parent / "results" / "labels.jsonl"


def measure(task: str, seed: int) -> dict[str, Any]:
    pvp, test = tasks.HAND_WRITTEN[task], tasks.rows(task, "test")[: masked.TEST_ROWS]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, task)
        rows = tasks.data(task, test, Path(folder), len(pvp.labels)).k
        run = promptkit.Run(f"{folder}/search", seeds=[seed], effort="quick")
        found = promptkit.search_labels(promptkit.Data(home / "train.jsonl", k=rows), pvp, run=run)
        tested = promptkit.evaluate(found.run, home / "test.jsonl")
    return {
        "estimate": {name: found.estimate[name] for name in ("accuracy", "low", "high")},
        "accuracy": tested.metrics["accuracy"],
        "label_words": found.chosen["label_words"],
    }


if __name__ == "__main__":
    keep_freed_memory()
    for task in ("sst2", "mpqa", "tweet_emotion"):
        key = {"task": task, "seed": tasks.SEEDS[0]}
        record.once(RESULTS, key, partial(measure, **key))
