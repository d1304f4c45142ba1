"""`fit` on the rows that SetFit gets. It skips the runs that are recorded.

python -m experiments.fit_vs_setfit.run_fit [TASK:SEED:EFFORT[:no-pool] ...]
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import promptkit
from experiments import record, sheets
from promptkit.cli.allocator import keep_freed_memory

RESULTS = Path(__file__).parent / "results" / "fit.jsonl"
RUNS = Path("runs")


def run(task: str, seed: int, effort: str, pool: bool) -> dict[str, Any]:
    """The run folder is kept, since `experiments.export` starts from it."""
    if task in sheets.SOURCES:
        drawn = sheets.draw(task, seed, pool=1000 * pool)
    else:
        drawn = sheets.draw_user_task(task, seed)
    described = sheets.DATA / "user_tasks" / task / "descriptions.json"
    out = RUNS / f"{task}-{seed}-{effort}{'' if pool else '-no-pool'}"
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train.jsonl"), Path(scratch, "test.jsonl")
        rows = drawn.train if pool else drawn.train.dropna()
        rows.to_json(train, orient="records", lines=True)
        drawn.test.drop(columns="label").to_json(test, orient="records", lines=True)
        start, cpu = time.perf_counter(), time.process_time()
        result = promptkit.fit_data(
            train,
            descriptions=described if described.exists() else None,
            run=promptkit.Run(out, [seed], effort, overwrite=True),
        )
        fitted, cpu = time.perf_counter(), time.process_time() - cpu
        answers = pd.DataFrame(promptkit.predict(out, test).predictions)
    keys = ("low", "accuracy", "high")
    return {
        **scores(drawn.test["label"], answers),
        "fit_seconds": round(fitted - start),
        "fit_cpu_seconds": round(cpu),
        "seconds": round(time.perf_counter() - start),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "estimate": [round(result.estimate[key], 4) for key in keys],
        "learners": result.chosen["learners"],
    }


def scores(labels: pd.Series, answers: pd.DataFrame) -> dict[str, float]:
    """Accuracy is over the rows that have a class. A stray is caught if it is marked as unlike."""
    if "labels" in answers:
        pairs = [(set(a), set(b)) for a, b in zip(labels, answers["labels"], strict=True)]
        hits, total = sum(len(a & b) for a, b in pairs), sum(len(a) + len(b) for a, b in pairs)
        found = {
            "accuracy": sum(a == b for a, b in pairs) / len(pairs),
            "micro_f1": 2 * hits / total,
        }
    else:
        stray = labels == sheets.NONE
        found = {"accuracy": (answers["label"] == labels)[~stray].mean()}
        if stray.any():
            found |= {
                "caught": answers["unlike"][stray].mean(),
                "kept": 1 - answers["unlike"][~stray].mean(),
            }
    return {name: round(float(value), 4) for name, value in found.items()}


if __name__ == "__main__":
    keep_freed_memory()
    tasks = (*sheets.USER_TASKS, "nlupp_banking", *sheets.COMPARED)
    everything = [f"{task}:{seed}:standard" for seed in sheets.SEEDS for task in tasks]
    for name in sys.argv[1:] or everything:
        task, seed, effort, *alone = name.split(":")
        key = {"task": task, "seed": int(seed), "effort": effort, "pool": not alone}
        record.once(RESULTS, key, partial(run, **key))
