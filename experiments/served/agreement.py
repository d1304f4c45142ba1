"""How often a model gives the same answer from llama-server as from its own weights.

python -m experiments.served.agreement smol.gguf
"""

import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import record, sheets
from experiments.served.server import llama_server
from promptkit import PVP, Model, PromptClassifier

MODEL, ROWS = "HuggingFaceTB/SmolLM2-360M-Instruct", 60
RESULTS = Path(__file__).parent / "agreement.jsonl"
FLAGS = ("-c", "4096", "-np", "1", "--cache-ram", "0")
EMOTIONS = ("anger", "joy", "optimism", "sadness")
PLAIN = {
    "sst2": PVP(
        "Review: {text}\nIs this review positive or negative? Answer in one word. {mask}",
        {"negative": "Negative", "positive": "Positive"},
    ),
    "tweet_emotion": PVP(
        "Tweet: {text}\nWhich emotion does this tweet show: anger, joy, optimism or sadness? "
        "Answer in one word. {mask}",
        {name: name.capitalize() for name in EMOTIONS},
    ),
}


class AnySpelling(PVP):
    """A control for the local model: a label's probability is summed over its spellings."""

    def label_scores(self, word_scores: Any) -> Any:
        return {label: scores.logsumexp(-1) for label, scores in word_scores.items()}


def rows_of(task: str) -> tuple[list[str], np.ndarray]:
    if task == "sst2":
        rows = sheets.draw(task, 1, test_rows=ROWS).test
    else:
        rows = pd.read_json(sheets.DATA / "user_tasks" / task / "test.jsonl", lines=True)
        rows = rows.sample(ROWS, random_state=1)
    return rows.iloc[:, 0].tolist(), rows["label"].to_numpy()


def run(task: str, file: Path) -> dict[str, Any]:
    texts, labels = rows_of(task)
    with llama_server(file, *FLAGS) as url, tempfile.TemporaryDirectory() as cache:
        os.environ["PROMPTKIT_CACHE"] = cache
        classifier = PromptClassifier(PLAIN[task], Model(MODEL, endpoint=url))
        with warnings.catch_warnings(record=True) as said:
            served = classifier.predict(texts)
    spellings = {label: [word, word.lower()] for label, (word,) in PLAIN[task].label_words.items()}
    control = AnySpelling(PLAIN[task].template, spellings, multi_token="first")
    classifier.set_params(model=Model(MODEL, chat=True))
    local, summed = (
        classifier.set_params(pvp=own).predict(texts) for own in (PLAIN[task], control)
    )
    return {
        "agreement": round(np.mean(served == local), 4),
        "agreement_with_spellings_summed": round(np.mean(served == summed), 4),
        "served_accuracy": round(np.mean(served == labels), 4),
        "local_accuracy": round(np.mean(local == labels), 4),
        "warnings": [str(own.message) for own in said],
    }


if __name__ == "__main__":
    for task in PLAIN:
        record.once(RESULTS, {"task": task, "rows": ROWS}, partial(run, task, Path(sys.argv[1])))
