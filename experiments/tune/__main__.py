"""`train --prompt` on the rows and seeds that `optimize` is measured on. It resumes.

python -m experiments.tune TASK [TASK ...]
"""

import argparse
import json
import resource
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.metrics import roc_auc_score

import promptkit
from experiments import record
from experiments.optimize import tasks
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
from promptkit.runs.folder import read_finished

RESULTS = Path(__file__).parent / "results" / "tune.jsonl"


def measure(task: str, seed: int, flags: argparse.Namespace) -> dict[str, Any]:
    labelled, test = tasks.split(task, seed, flags.test_rows, flags.for_tuning)
    teacher_run = flags.teacher and flags.teacher.format(task=task, seed=seed)
    other_rows = tasks.split(task, seed, flags.test_rows + flags.blank, for_tuning=True)[1]
    blank = [{"text": row["text"]} for row in other_rows[flags.test_rows :] if teacher_run]
    name = f"{Path(flags.model).name}-{task}-{seed}" + "-taught" * bool(teacher_run)
    folder = Path("runs", "tune", name + "-tuning" * flags.for_tuning)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", labelled + blank), ("test", test)):
        (folder / f"data/{split}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))

    server = {"endpoint": flags.endpoint, "concurrency": tasks.AT_ONCE, "timeout": 900}
    result = promptkit.train(
        folder / "data",
        model=flags.model,
        prompt=replace(
            promptkit.ChatPrompt.of(tasks.prompt_file(task)), max_tokens=flags.max_tokens
        ),
        teacher=teacher_run and promptkit.Model(teacher_run, **(server if flags.endpoint else {})),
        metric=tasks.METRIC[task],
        run=promptkit.Run(folder / "run", seeds=[seed]),
    )
    figures = {
        "test_rows": result.n_test,
        "labels_used": result.labels_used,
        "given": round(result.details["given"]["score"], 4),
        "tuned": round(result.metrics["score"], 4),
        "chosen": result.chosen,
        "cpu_seconds": read_finished(folder / "run")["cost"]["cpu_seconds"],
        "process_peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
        "confidence_auc": confidence_auc(task, folder, test),
    }
    if teacher_run:  # Its score on its own test rows, which experiments.optimize draws alike.
        figures["teacher_score"] = read_finished(Path(teacher_run))["results"].get("metrics")
    return figures


def confidence_auc(task: str, folder: Path, test: tasks.Rows) -> float | None:
    """How well `confidence` tells wholly right answers from the others."""
    predictions = promptkit.predict(folder / "run", folder / "data/test.jsonl").predictions
    (folder / "predictions.json").write_text(json.dumps(predictions))
    is_right = [
        p["answer"] is not None and tasks.grade(task, row, tasks.as_reply(p["answer"])) == 1
        for row, p in zip(test, predictions, strict=True)
    ]
    confidences = [p["confidence"] or 0 for p in predictions]
    return round(roc_auc_score(is_right, confidences), 4) if len({*is_right}) == 2 else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks.METRIC)
    parser.add_argument("--model", default=DEFAULT_CHAT_MODEL)
    parser.add_argument("--seeds", nargs="+", type=int, default=[13, 21, 42])
    parser.add_argument("--test-rows", type=int, default=60)
    parser.add_argument("--teacher", help="an optimize run's folder, with {task} and {seed} open")
    parser.add_argument("--endpoint", help="where the teacher is served")
    parser.add_argument("--blank", type=int, default=300, help="rows for the teacher")
    parser.add_argument("--max-tokens", type=int, help="ends the untuned model's loops sooner")
    parser.add_argument("--for-tuning", action="store_true", help="test on training rows")
    flags = parser.parse_args()
    for seed in flags.seeds:
        for task in flags.tasks:
            key = {"model": flags.model, "task": task, "seed": seed, "max_tokens": flags.max_tokens}
            key["blank_rows"] = flags.blank if flags.teacher else 0
            record.once(
                None if flags.for_tuning else RESULTS, key, partial(measure, task, seed, flags)
            )
