"""Exports of the models that `experiments.fit_vs_setfit.run_fit` left, beside their teachers.

python -m experiments.export TASK:SEED:EFFORT ...
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import promptkit
from experiments import record, sheets
from experiments.fit_vs_setfit import run_fit
from promptkit.cli.allocator import keep_freed_memory

RESULTS = Path(__file__).parent / "results.jsonl"
MOST_ROWS = {"tweet_emotion": 1200, "sms_spam": 1000}


def run(task: str, seed: int, effort: str) -> dict[str, Any]:
    drawn = sheets.draw_user_task(task, seed)
    key = {"task": task, "seed": seed, "effort": effort}
    teacher = next(own for own in record.read(run_fit.RESULTS) if key.items() <= own.items())
    out, start = run_fit.RUNS / f"{task}-export", time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train.csv"), Path(scratch, "test.csv")
        drawn.train[["text"]][: MOST_ROWS.get(task)].to_csv(train, index=False)
        drawn.test[["text"]].to_csv(test, index=False)
        result = promptkit.export(run_fit.RUNS / f"{task}-{seed}-{effort}", train, out)
        answers = pd.DataFrame(promptkit.predict(out, test).predictions).assign(unlike=False)
    scores = run_fit.scores(drawn.test["label"], answers)
    metric = "micro_f1" if "micro_f1" in scores else "accuracy"
    return {
        "metric": metric,
        "teacher": teacher[metric],
        "export": scores[metric],
        "seconds": round(time.perf_counter() - start),
        **{
            name: result.details[name]
            for name in ("learnt_rows", "difference_from_torch", "graphs")
        },
    }


if __name__ == "__main__":
    keep_freed_memory()
    for task, seed, effort in (name.split(":") for name in sys.argv[1:]):
        key = {"task": task, "seed": int(seed), "effort": effort}
        record.once(RESULTS, key, partial(run, **key))
