"""The instruction search against DSPy's MIPROv2, in a fifth of its calls. It resumes.

python -m experiments.search.against_dspy ENDPOINT DSPY_PYTHON [TASK ...]

Both get the same 32 labelled rows and no others. Calls on the test rows count for neither.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record
from experiments.search import chat, tasks
from promptkit.data.corpus import load_corpus

RESULTS, SEED = Path(__file__).parent / "results" / "dspy.jsonl", tasks.SEEDS[0]


def split(task: str) -> dict[str, list[dict[str, Any]]]:
    test, classes = chat.test_rows(task), len(tasks.PLAIN_INSTRUCTIONS[task].labels)
    with tempfile.TemporaryDirectory() as folder:
        drawn = load_corpus(tasks.data(task, test, Path(folder), classes)).draw(SEED).labelled
    return {"train": [{"text": row.text, "label": row.label} for row in drawn], "test": test}


def theirs(task: str, endpoint: str, python: str) -> dict[str, Any]:
    pvp = tasks.PLAIN_INSTRUCTIONS[task]
    question = pvp.template.partition("\n")[2].partition("?")[0] + "?"
    asked = {"endpoint": endpoint, "model": chat.MODEL, "seed": SEED, "instruction": question}
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "task.json"), Path(folder, "result.json")
        given.write_text(json.dumps({**asked, "labels": pvp.labels, **split(task)}))
        subprocess.run([python, Path(__file__).with_name("mipro.py"), given, found], check=True)
        return json.loads(found.read_text())


def ours(task: str, endpoint: str, cap: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in split(task).items():
            Path(folder, f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
        found = promptkit.search_templates(
            f"{folder}/train.jsonl",
            tasks.PLAIN_INSTRUCTIONS[task],
            promptkit.Model(chat.MODEL, endpoint=endpoint, max_calls=cap),
            run=promptkit.Run(f"{folder}/search", seeds=[SEED], effort="quick"),
        )
        tested = promptkit.evaluate(found.run, f"{folder}/test.jsonl", endpoint=endpoint)
    return {
        "calls": found.details["calls"]["made"],
        "accuracy": tested.metrics["accuracy"],
        "source": found.chosen["source"],
        "blended": len(found.details["blend"]),
    }


if __name__ == "__main__":
    endpoint, python, *names = sys.argv[1:]
    for task in names or ("sst2", "tweet_emotion"):
        key = {"task": task, "tool": "MIPROv2"}
        cap = record.once(RESULTS, key, partial(theirs, task, endpoint, python))["calls"] // 5
        record.once(RESULTS, {**key, "tool": "promptkit"}, partial(ours, task, endpoint, cap))
