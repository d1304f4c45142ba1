"""Print the comparison from whatever runs have finished."""

from pathlib import Path

import pandas as pd

from experiments import record

RESULTS = Path(__file__).parent / "results"

setfit = pd.DataFrame(record.read(RESULTS / "setfit.jsonl"))
ours = pd.DataFrame(record.read(RESULTS / "fit.jsonl"))
for effort, runs in ours.groupby("effort"):
    both = runs.merge(setfit, on=["task", "seed"], suffixes=("", "_setfit"))
    columns = ["accuracy", "accuracy_setfit", "seconds", "seconds_setfit"]
    table = both.groupby("task", sort=False)[columns].mean()
    table.loc["mean"] = table.mean()
    table["draws"] = both.groupby("task").size()
    print(f"\n--effort {effort}\n{table.round(3)}")

quick = ours[ours["effort"] == "quick"]
low, middle, high = (quick["estimate"].str[n] for n in range(3))
print(
    f"\nOver {len(quick)} quick runs, estimate less test accuracy is "
    f"{100 * (middle - quick['accuracy']).mean():+.1f} points on average, "
    f"and the interval covers {quick['accuracy'].between(low, high).mean():.0%}."
)
