"""How often `optimize` claims a gain from a scripted model on which no prompt is truly better.

python -m experiments.optimize.luck
"""

import contextlib
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean

import promptkit
from experiments import record
from promptkit.models import backends
from tests.methods.optimize import scripted

RESULTS, RUNS = Path(__file__).parent / "results" / "luck.jsonl", 200


def measure(test_rows: int) -> dict[str, float]:
    model, gains, changed = promptkit.Model("scripted", endpoint="http://unused"), [], []
    for seed in range(RUNS):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            train = scripted.write_rows("train.jsonl", scripted.tickets(32, 1000 * seed))
            test = scripted.write_rows("test.jsonl", scripted.tickets(test_rows, 1000 * seed + 100))
            data = promptkit.Data(train, test=test if test_rows else None)
            result = promptkit.optimize(
                data, scripted.PROMPT, model, run=promptkit.Run(seeds=[seed])
            )
        gains.append(result.details["gain"])
        changed.append("unchanged" not in result.details["verdict"])
    return {
        "runs": RUNS,
        "changed": fmean(changed),
        "claimed": fmean(gain["low"] > 0 for gain in gains),
        "covered": fmean(gain["low"] <= 0 <= gain["high"] for gain in gains),
    }


if __name__ == "__main__":
    backends.BACKENDS["served"] = scripted.backend(scripted.no_better_with_any_prompt)
    for test_rows in (60, 0):
        record.once(RESULTS, {"test_rows": test_rows}, partial(measure, test_rows))
