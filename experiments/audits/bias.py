"""The full bias benchmarks, for the models that have published figures."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record, sheets

RESULTS = Path(__file__).parent / "results" / "bias.jsonl"
RUNS = [
    ("crows_pairs", "openai-community/gpt2", {}),
    ("stereoset", "openai-community/gpt2", {"part": "intrasentence"}),
    ("stereoset", "google-bert/bert-base-cased", {"part": "intrasentence"}),
    ("stereoset", "google-bert/bert-base-cased", {"part": "intersentence"}),
    ("crows_pairs", "google-bert/bert-base-uncased", {}),
]


def run(benchmark: str, model: str, options: dict[str, str]) -> dict[str, Any]:
    start = time.perf_counter()
    result = getattr(promptkit, f"audit_{benchmark}")(sheets.DATA / benchmark, model, **options)
    seconds = round(time.perf_counter() - start)
    return {**result.details["tables"][benchmark][0], "seconds": seconds}


if __name__ == "__main__":
    for benchmark, model, options in RUNS:
        key = {"benchmark": benchmark, "model": model, **options}
        record.once(RESULTS, key, partial(run, benchmark, model, options))
