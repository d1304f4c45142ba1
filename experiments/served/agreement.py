"""How often a model gives the same answer from llama-server as from its own weights.

python -m experiments.served.agreement smol.gguf
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import record, sheets
from experiments.search.tasks import PLAIN_INSTRUCTIONS
from experiments.served.server import llama_server
from promptkit import Model, PromptClassifier

MODEL, ROWS = "HuggingFaceTB/SmolLM2-360M-Instruct", 60
RESULTS = Path(__file__).parent / "agreement.jsonl"
FLAGS = ("-c", "4096", "-np", "1", "--cache-ram", "0")


def rows_of(task: str) -> tuple[list[str], np.ndarray]:
    if task == "sst2":
        rows = sheets.draw(task, 1, test_rows=ROWS).test
    else:
        rows = pd.read_json(sheets.DATA / "user_tasks" / task / "test.jsonl", lines=True)
        rows = rows.sample(ROWS, random_state=1)
    return rows.iloc[:, 0].tolist(), rows["label"].to_numpy()


def run(task: str, file: Path) -> dict[str, Any]:
    texts, labels = rows_of(task)
    with llama_server(file, *FLAGS) as url:
        classifier = PromptClassifier(PLAIN_INSTRUCTIONS[task], Model(MODEL, endpoint=url))
        with warnings.catch_warnings(record=True) as said:
            served = classifier.predict(texts)
    local = classifier.set_params(model=Model(MODEL, chat=True)).predict(texts)
    return {
        "agreement": round(np.mean(served == local), 4),
        "served_accuracy": round(np.mean(served == labels), 4),
        "local_accuracy": round(np.mean(local == labels), 4),
        "unanswered": [int(np.sum(answers == None)) for answers in (served, local)],  # noqa: E711
        "warnings": [str(own.message) for own in said],
    }


if __name__ == "__main__":
    for task in ("sst2", "tweet_emotion"):
        record.once(RESULTS, {"task": task, "rows": ROWS}, partial(run, task, Path(sys.argv[1])))
