"""Print the comparison from whatever runs have finished."""

from pathlib import Path

import pandas as pd

from experiments import record

RESULTS = Path(__file__).parent / "results"

setfit, ours = (pd.DataFrame(record.read(RESULTS / f"{name}.jsonl")) for name in ("setfit", "fit"))
both = ours.merge(setfit, "left", on=["task", "seed"], suffixes=("", "_setfit"))
columns = ["accuracy", "accuracy_setfit", "fit_seconds", "seconds", "seconds_setfit"]
for (effort, pool), runs in both.groupby(["effort", "pool"]):
    table = runs.groupby("task", sort=False)[columns].mean()
    table["draws"] = runs.groupby("task").size()
    print(f"\n--effort {effort}, {'with a' if pool else 'no'} pool\n{table.round(3).to_string()}")

low, middle, high = (ours["estimate"].str[n] for n in range(3))
error = 100 * (middle - ours["accuracy"])
print(
    f"\nOver {len(ours)} runs, estimate less accuracy is {error.mean():+.2f} points on average "
    f"(standard error {error.sem():.1f}), and the interval covers "
    f"{ours['accuracy'].between(low, high).sum()}."
)
