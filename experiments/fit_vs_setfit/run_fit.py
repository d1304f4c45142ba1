"""`fit` on the rows that SetFit gets, and on other tasks to check its estimate."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record, sheets

RESULTS = Path(__file__).parent / "results" / "fit.jsonl"
ESTIMATE_ONLY = [(task, seed) for seed in range(1, 6) for task in ("mr", "mpqa", "cola", "qqp")]


def run(task: str, seed: int, effort: str) -> dict[str, Any]:
    """Timed as SetFit is: loading the models, training, and predicting the test rows."""
    drawn = sheets.draw(task, seed, test_rows=300 if task in sheets.COMPARED else 200)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        drawn.train.to_csv(folder / "train.csv", index=False)
        drawn.test.to_csv(folder / "test.csv", index=False)
        start = time.perf_counter()
        settings = promptkit.Run(folder / "run", [seed], effort)
        result = promptkit.fit_data(promptkit.Data(folder), run=settings)
        seconds = time.perf_counter() - start
    return {
        "accuracy": round(result.metrics["accuracy"], 4),
        "seconds": round(seconds, 1),
        "estimate": [round(result.estimate[key], 4) for key in ("low", "accuracy", "high")],
        "words_from": result.chosen["words_from"],
        "learners": result.chosen["learners"],
    }


if __name__ == "__main__":
    compared = [(task, seed) for seed in sheets.SEEDS for task in sheets.COMPARED]
    for effort in sys.argv[1:] or ["quick", "standard"]:
        for task, seed in compared + (ESTIMATE_ONLY if effort == "quick" else []):
            key = {"task": task, "seed": seed, "effort": effort}
            record.once(RESULTS, key, partial(run, task, seed, effort))
