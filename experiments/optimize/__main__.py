"""`optimize` on a served model, beside pasting every labelled row in. It resumes.

python -m experiments.optimize ENDPOINT MODEL TASK [TASK ...]
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record
from experiments.optimize import tasks

RESULTS = Path(__file__).parent / "results" / "optimize.jsonl"


def measure(task: str, seed: int, flags: argparse.Namespace) -> dict[str, Any]:
    labelled, test = tasks.split(task, seed, flags.test_rows, flags.for_tuning)
    variant = "-tuning" * flags.for_tuning + "-proposer" * bool(flags.generator_endpoint)
    folder = Path("runs", "optimize", f"{flags.model}-{task}-{seed}{variant}")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, rows in (("train", labelled), ("test", test)):
        (folder / f"data/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    generator, server = flags.generator_endpoint, {"concurrency": tasks.AT_ONCE, "timeout": 900}
    result = promptkit.optimize(
        folder / "data",
        tasks.prompt_file(task),
        promptkit.Model(flags.model, endpoint=flags.endpoint, max_calls=flags.calls, **server),
        metric=tasks.METRIC[task],
        generator=generator and promptkit.Model("proposer", endpoint=generator, **server),
        run=promptkit.Run(folder / "run", seeds=[seed], effort=flags.effort),
    )
    details, score = (
        result.details,
        partial(tasks.score_request, task, rows=test, endpoint=flags.endpoint),
    )
    figures = {
        "test_rows": result.n_test,
        "effort": flags.effort,
        "calls": details["calls"]["made"] + details["calls"]["cached"],
        "given": round(details["given"]["score"], 4),
        "winner": round(result.metrics["score"], 4),
        "prompt.json": round(details["pasted"]["score"], 4),
        "gain": {name: round(value, 4) for name, value in details["gain"].items()},
        "chosen": result.chosen,
        "diff": details["diff"],
        "best constant": tasks.best_constant_score(task, test),
    }
    if not flags.no_baseline:
        figures["all rows pasted"] = score(tasks.all_rows_pasted(task, labelled))
    if flags.resend:
        figures["prompt.json by openai"] = score(
            json.loads(Path(details["prompt_file"]).read_text())
        )
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint")
    parser.add_argument("model")
    parser.add_argument("tasks", nargs="+", choices=tasks.METRIC)
    parser.add_argument("--seeds", nargs="+", type=int, default=[13, 21, 42])
    parser.add_argument("--calls", type=int, default=400, help="the test rows' calls included")
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--test-rows", type=int, default=60)
    parser.add_argument("--generator-endpoint")
    parser.add_argument("--for-tuning", action="store_true", help="test on training rows")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--resend", action="store_true", help="send prompt.json with openai too")
    flags = parser.parse_args()
    for seed in flags.seeds:
        for task in flags.tasks:
            proposer = "another" if flags.generator_endpoint else "itself"
            key = {"model": flags.model, "proposer": proposer, "task": task, "seed": seed}
            record.once(
                None if flags.for_tuning else RESULTS, key, partial(measure, task, seed, flags)
            )
