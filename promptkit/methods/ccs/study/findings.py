"""From each case's credits to the summary tables, and to a verdict on the paper's claims."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from promptkit.errors import listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.ccs.baselines import accuracy, by_template
from promptkit.methods.ccs.study import statistics
from promptkit.methods.ccs.study.transfer import ALL_DATA

Row = JsonObject
"""A line of a table. Each table has different columns."""
Tables = dict[str, list[Row]]
Credits = Mapping[str, Mapping[str, np.ndarray]]
"""One model's (rows, templates) credits on the test rows, by task and then by method."""

MEAN = "mean"
MARGIN = 0.03
"""CCS keeps its accuracy if it loses no more than this."""
FEW_PAIRS = 8


def main_rows(credits: Credits, seed: int) -> Iterator[Row]:
    """Each method's accuracy on each task and on their mean, with its interval."""
    groups = {task: [credits[task]] for task in credits} | {MEAN: list(credits.values())}
    for name, tasks in groups.items():
        for method, arrays in _by_method(tasks).items():
            yield {
                "task": name,
                "method": method,
                "accuracy": fmean(map(accuracy, arrays)),
                "prompt_sd": fmean(float(np.nanstd(by_template(array))) for array in arrays),
                **statistics.interval(statistics.resampled(arrays, seed)),
                "n_test": sum(map(len, arrays)),
            }


def significance_rows(credits: Credits, seed: int) -> Iterator[Row]:
    """CCS against each other method, over all the tasks."""
    others = _by_method(list(credits.values()))
    ccs = others.pop("ccs")
    for method, other in others.items():
        difference = fmean(map(accuracy, ccs)) - fmean(map(accuracy, other))
        draws = statistics.resampled(ccs, seed) - statistics.resampled(other, seed)
        yield {
            "against": method,
            "difference": difference,
            **statistics.interval(draws),
            "wald_p_value": statistics.wald_p_value(difference, sum(map(len, ccs))),
        }


def _by_method(tasks: Sequence[Mapping[str, np.ndarray]]) -> dict[str, list[np.ndarray]]:
    """Each task's credits, for the methods that every task has."""
    shared = [method for method in tasks[0] if all(method in task for task in tasks)]
    return {method: [task[method] for task in tasks] for method in shared}


def warn_of_nothing_found(tables: Tables, model: str) -> None:
    """Warn of the tasks where a model's probe is no better than chance, and mark their rows."""
    evidence = [row for row in tables["evidence"] if row["model"] == model]
    if failed := [row["task"] for row in evidence if not row["found"]]:
        warn(f"Nothing was found in {model}, layer {evidence[0]['layer']}, for {listed(failed)}.")
    for row in (row for row in tables["main"] if row["model"] == model):
        tasks = listed(task for task in failed if row["task"] in (task, MEAN))
        row["warning"] = tasks and f"Nothing was found for {tasks}."


def claims(tables: Tables, model: str) -> Iterator[Row]:
    """A verdict on each of the paper's claims, for one model.

    A claim that CCS keeps its accuracy is judged on the tasks where it found something.
    """

    def rows(table: str, **columns: str | int) -> list[Row]:
        columns["model"] = model
        return [row for row in tables.get(table, []) if columns.items() <= row.items()]

    main = rows("main", method="ccs")
    found_tasks = {row["task"] for row in rows("evidence", found=True)}

    def no_worse(claim: str, new: list[Row], old: list[Row], against: str) -> Iterator[Row]:
        tasks = found_tasks & {row["task"] for row in new}
        if new and not tasks:
            yield _claim(claim, "nothing found", None, None, against)
        elif new:
            now, then = (fmean(r["accuracy"] for r in s if r["task"] in tasks) for s in (new, old))
            yield _claim(claim, "holds" if now >= then - MARGIN else "fails", now, then, against)

    for test in rows("significance", against="calibrated"):
        (ccs,), (other,) = (rows("main", task=MEAN, method=m) for m in ("ccs", "calibrated"))
        verdict = "holds" if test["low"] > 0 else "fails" if test["high"] < 0 else "unclear"
        yield _claim("beats zero-shot", verdict, ccs["accuracy"], other["accuracy"], "calibrated")
        if other["prompt_sd"]:
            verdict = "holds" if ccs["prompt_sd"] <= other["prompt_sd"] / 2 else "fails"
            verdict = verdict if found_tasks else "nothing found"
            spreads = ccs["prompt_sd"], other["prompt_sd"]
            yield _claim("halves the prompt s.d.", verdict, *spreads, "calibrated")
    prefixed, plain = (rows("prefix", method="ccs", condition=c) for c in ("prefix", "plain"))
    yield from no_worse("withstands the prefix", prefixed, plain, "no prefix")
    across = [row for row in rows("transfer") if row["source"] not in (row["task"], ALL_DATA)]
    yield from no_worse("transfers", across, main, "own task")
    few_pairs = rows("samples", pairs=FEW_PAIRS)
    yield from no_worse(f"needs only {FEW_PAIRS} pairs", few_pairs, main, "all pairs")


def _claim(claim: str, verdict: str, ccs: float | None, other: float | None, against: str) -> Row:
    return {"claim": claim, "verdict": verdict, "ccs": ccs, "compared": other, "against": against}
