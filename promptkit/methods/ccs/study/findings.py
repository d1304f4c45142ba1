"""From each case's credits to the summary tables, and to a verdict on the paper's claims."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from promptkit.errors import listed
from promptkit.feedback import warn
from promptkit.methods.ccs.baselines import accuracy, by_template
from promptkit.methods.ccs.study import statistics
from promptkit.methods.ccs.study.transfer import ALL_DATA

Row = dict[str, Any]
Tables = dict[str, list[Row]]
Credits = Mapping[str, Mapping[str, np.ndarray]]
"""One model's (rows, templates) credits on the test rows, by task and then by method."""

MEAN = "mean"
MARGIN = 0.03
"""A loss of accuracy that still counts as keeping it."""
FEW_PAIRS = 8


def main_rows(credits: Credits, seed: int) -> Iterator[Row]:
    """Each method's accuracy on each task and on their mean, with its interval."""
    groups = {task: [own] for task, own in credits.items()} | {MEAN: list(credits.values())}
    for task, members in groups.items():
        for method in members[0]:
            if all(method in member for member in members):
                own = [member[method] for member in members]
                yield {
                    "task": task,
                    "method": method,
                    "accuracy": fmean(map(accuracy, own)),
                    "prompt_sd": fmean(float(np.nanstd(by_template(one))) for one in own),
                    **statistics.interval(statistics.resampled(own, seed)),
                    "n_test": sum(map(len, own)),
                }


def significance_rows(credits: Credits, seed: int) -> Iterator[Row]:
    """CCS against each other method, over all the tasks."""
    members = list(credits.values())
    own = [member["ccs"] for member in members]
    for method in members[0]:
        if method != "ccs" and all(method in member for member in members):
            other = [member[method] for member in members]
            difference = fmean(map(accuracy, own)) - fmean(map(accuracy, other))
            draws = statistics.resampled(own, seed) - statistics.resampled(other, seed)
            yield {
                "against": method,
                "difference": difference,
                **statistics.interval(draws),
                "wald_p_value": statistics.wald_p_value(difference, sum(map(len, own))),
            }


def warn_of_nothing_found(tables: Tables, model: str) -> None:
    """Warn of the tasks where a model's probe is no better than chance, and mark their rows."""
    own = [row for row in tables["evidence"] if row["model"] == model]
    if empty := [row["task"] for row in own if not row["found"]]:
        warn(f"Nothing was found in {model}, layer {own[0]['layer']}, for {listed(empty)}.")
    for row in (row for row in tables["main"] if row["model"] == model):
        tasks = listed(task for task in empty if row["task"] in (task, MEAN))
        row["warning"] = tasks and f"Nothing was found for {tasks}."


def claims(tables: Tables, model: str) -> Iterator[Row]:
    """A verdict on each of the paper's claims, for one model.

    A claim that CCS keeps its accuracy is judged on the tasks where it found something.
    """

    def rows(table: str, **wanted: Any) -> list[Row]:
        wanted["model"] = model
        return [row for row in tables.get(table, []) if wanted.items() <= row.items()]

    found = {row["task"] for row in rows("evidence", found=True)}

    def keeps(claim: str, new: Sequence[Row], old: Sequence[Row], against: str) -> Iterator[Row]:
        tasks = found & {row["task"] for row in new}
        if new and not tasks:
            yield _claim(claim, "nothing found", None, None, against)
        elif new:
            now, then = (fmean(r["accuracy"] for r in s if r["task"] in tasks) for s in (new, old))
            yield _claim(claim, "holds" if now >= then - MARGIN else "fails", now, then, against)

    for test in rows("significance", against="calibrated"):
        (own,), (other,) = (rows("main", task=MEAN, method=m) for m in ("ccs", "calibrated"))
        verdict = "holds" if test["low"] > 0 else "fails" if test["high"] < 0 else "unclear"
        yield _claim("beats zero-shot", verdict, own["accuracy"], other["accuracy"], "calibrated")
        if other["prompt_sd"]:
            verdict = "holds" if own["prompt_sd"] <= other["prompt_sd"] / 2 else "fails"
            verdict = verdict if found else "nothing found"
            spreads = own["prompt_sd"], other["prompt_sd"]
            yield _claim("halves the prompt s.d.", verdict, *spreads, "calibrated")
    prefixed, plain = (rows("prefix", method="ccs", condition=c) for c in ("prefix", "plain"))
    yield from keeps("withstands the prefix", prefixed, plain, "no prefix")
    across = [row for row in rows("transfer") if row["source"] not in (row["task"], ALL_DATA)]
    yield from keeps("transfers", across, rows("main", method="ccs"), "own task")
    few = rows("samples", pairs=FEW_PAIRS)
    yield from keeps(f"needs only {FEW_PAIRS} pairs", few, rows("main", method="ccs"), "all pairs")


def _claim(claim: str, verdict: str, own: float | None, other: float | None, against: str) -> Row:
    return {"claim": claim, "verdict": verdict, "ccs": own, "compared": other, "against": against}
