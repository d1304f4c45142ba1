"""The paired difference of two runs' metrics, from their results on each test row."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.runs.identity import digest
from promptkit.runs.results import ROWS_FILE, Result
from promptkit.selection.paired import Gain, paired_gain

_ROUNDING_ERROR = 1e-10
_SCORED_STATUSES = ("answered", "unanswered")
Side = tuple[str, Sequence[Result]]
"""A name, and the results of one run or of several that differ in their seeds alone."""
_Scored = dict[tuple[str, str, int], dict[str, float]]
"""Each scored row's metrics, by its hash, its truth and how many such rows came before it."""


def differences(first: Side, second: Side) -> Iterator[JsonObject]:
    """For each metric that both have, the first's less the second's, with its interval."""
    names, seeds_a, seeds_b = f"{first[0]} and {second[0]}", _by_seed(*first), _by_seed(*second)
    same_seeds = seeds_a.keys() == seeds_b.keys()
    samples = [*seeds_a.values(), *seeds_b.values()]
    for seed, sample in seeds_a.items():
        for other in [seeds_b[seed]] if same_seeds else samples:
            _require_same_rows(names, sample, other)
    graders = {(results[0].details or {}).get("metric") for _, results in (first, second)}
    terms = [next(iter(sample.values())) for sample in samples]
    metrics = [name for name in terms[0] if all(name in row for row in terms)]
    if not metrics or len(graders) > 1:
        raise InputError(f"{names} share no built-in metric. Run both with the same --metric.")
    for (name, results), seeds in ((first, seeds_a), (second, seeds_b)):
        if len(seeds) == 1 and results[0].labels_used and results[0].seed is not None:
            warn(f"{name} has one seed, so the interval leaves out its luck. Give it --seeds.")
    rows = sorted(set().union(*samples))
    for metric in metrics:
        scores = np.array([[s[r][metric] if r in s else np.nan for r in rows] for s in samples])
        gain = paired_gain(scores[: len(seeds_a)], scores[len(seeds_a) :], same_seeds)
        gain["mean"] = gain["mean"] if abs(gain["mean"]) > _ROUNDING_ERROR else 0.0
        counts = {"test_rows": len(rows), "seeds": [len(seeds_a), len(seeds_b)]}
        yield {"a": first[0], "b": second[0], "metric": metric, **gain, **counts}


def headline(rows: Sequence[JsonObject]) -> JsonObject:
    """The `metric` and the `gain` of the first of these differences."""
    return {"metric": rows[0]["metric"], "gain": {k: rows[0][k] for k in Gain.__annotations__}}


def _by_seed(name: str, results: Sequence[Result]) -> dict[int, _Scored]:
    """In the order of the seeds. Where two results repeat a seed, the last one counts."""
    seeds: dict[int, _Scored] = {}
    for result in results:
        if not (rows := [r for r in result.row_results or () if r["status"] in _SCORED_STATUSES]):
            raise InputError(
                f"{name} has no results by row, as {ROWS_FILE} would hold. Run it with --test, "
                "or with --overwrite if an earlier release made it. Audits and studies keep none."
            )
        found, counts = dict[int, _Scored](), Counter[tuple[int, str, str]]()
        for row in rows:
            seed, text, truth = key = row.get("seed", 0), row["hash"], digest(row["truth"])
            found.setdefault(seed, {})[text, truth, counts[key]] = row["metrics"]
            counts[key] += 1
        seeds |= found
    return dict(sorted(seeds.items()))


def _require_same_rows(names: str, first: _Scored, second: _Scored) -> None:
    texts_a, texts_b = (Counter(text for text, _, _ in rows) for rows in (first, second))
    if texts_a != texts_b:
        raise InputError(
            f"{names} were scored on different rows: {len(first)} and {len(second)}, with "
            f"{(texts_a & texts_b).total()} in common. Give both the same test file, without rows "
            "that either learns from or skips. With --max-test, give both the same number and "
            "--seeds, since each seed draws its rows."
        )
    if changed := len(first.keys() - second.keys()):
        raise InputError(
            f"{names} differ in the right answer to {changed} of their {len(first)} test rows. "
            "Give both the same test file and the same column of labels."
        )
