"""How often the 90% interval of `compare` misses, between two methods that are equally good.

python -m experiments.paired
"""

from functools import partial
from itertools import product
from pathlib import Path

from experiments import record
from tests.selection.simulated import DESIGNS, miss_rate

RESULTS, TRIALS = Path(__file__).parent / "results.jsonl", 1000
KEYS = ("metric", "design", "rows", "seeds", "seed_sd", "classes")
METRICS = ("f1", "macro_f1", "balanced_accuracy", "matthews", "pearson", "spearman")


def measure(**setting) -> dict[str, float]:
    return {"trials": TRIALS, "missed": miss_rate(**setting, trials=TRIALS)}


if __name__ == "__main__":
    settings = [
        *product(["accuracy"], DESIGNS, (30, 300), (2, 3, 5), (0.0, 0.05)),
        *product(["accuracy"], ["rows alone"], (30, 300), (3,), (0.05,)),
        *product(METRICS, ["same seeds"], (30, 300), (1,), (0.0,)),
        *product(METRICS, ["same seeds"], (300,), (3,), (0.05,)),
    ]
    settings = [(*values, 3) for values in settings]
    settings += product(METRICS[:4], ["same seeds"], (40, 400), (1,), (0.0,), (40,))
    for values in settings:
        setting = dict(zip(KEYS, values, strict=True))
        record.once(RESULTS, setting, partial(measure, **setting))
