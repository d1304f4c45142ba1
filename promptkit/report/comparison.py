"""Several runs as a paper's table: mean, s.d. and n over seeds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import fmean, pstdev
from typing import Any

from promptkit.data.files.output import inert
from promptkit.runs.frames import row_counts
from promptkit.runs.identity import digest
from promptkit.texts import described

Record = Mapping[str, Any]
Row = dict[str, Any]

_SETTINGS = ("command", "task", "tasks", "data", "pvps", "models", "scorer")


@dataclass(frozen=True)
class _Group:
    """Runs that differ in their seeds alone."""

    names: list[str]
    record: Record
    seeds: dict[int, Record]
    results: list[Record]
    """The recorded result of each run in the group."""

    @property
    def warnings(self) -> str:
        found = [sentence for own in self.results for sentence in own["warnings"]]
        runs = [seed for own in self.results for seed in own.get("seeds", [own])]
        counts = row_counts({"seeds": runs})
        found += [f"Test rows {what}: {count}." for what, count in counts.items()]
        if repeats := len(runs) - len(self.seeds):
            found.append(f"{repeats} of {len(runs)} scores repeat a seed, and are left out.")
        return " ".join(dict.fromkeys(found))

    @property
    def subject(self) -> Any:
        """The task's labels. Groups with other labels plainly differ, and are not compared."""
        return sorted(self.record.get("task", {}).get("labels", [self.record["command"]]))

    def conditions(self) -> dict[str, Any]:
        record, results = self.record, self.record["results"]
        data = record.get("data", {})
        hashes = data.get("sha256") or record.get("tasks")
        splits = hashes if "task" in record and hashes else {}
        sampled = data.get("max_test") or record.get("options", {}).get("max_test")
        return {
            "labels": results["labels_used"] and (results["labels_used"], splits.get("train")),
            "model": [[own[key] for key in ("name", "revision")] for own in _main_models(record)],
            # A sample of the test rows is drawn by the seed.
            "test rows": (
                splits.get("test", hashes),
                results.get("n_test"),
                sorted(self.seeds) if sampled else None,
            ),
        }


def compare(runs: Mapping[str, Record]) -> Iterator[Row]:
    """A row for each group and metric. `differs_in` is against the first run on the same task."""
    groups: dict[str, _Group] = {}
    for name, record in runs.items():
        settings = {name: record.get(name) for name in _SETTINGS}
        key = digest(_chosen({**settings, "options": {**record.get("options", {}), "seeds": None}}))
        group = groups.setdefault(key, _Group([], record, {}, []))
        group.names.append(name)
        group.results.append(record["results"])
        each = record["results"].get("seeds", [record["results"]])
        group.seeds.update({own.get("seed"): own.get("metrics", {}) for own in each})
    for group in groups.values():
        first = next(other for other in groups.values() if other.subject == group.subject)
        own, theirs, record = group.conditions(), first.conditions(), group.record
        for metric in record["results"].get("metrics", {}):
            scores = [found[metric] for found in group.seeds.values() if metric in found]
            yield {
                "run": " + ".join(group.names),
                "command": record["command"],
                "task": record.get("task", {}).get("name", ""),
                "model": model_names(record),
                "labels": max(own["labels_used"] for own in group.results),
                "test_rows": record["results"].get("n_test"),
                "metric": metric,
                "mean": fmean(scores),
                "sd": pstdev(scores) if scores[1:] else None,
                "n": len(scores),
                "differs_in": ", ".join(what for what in own if own[what] != theirs[what]),
                "warnings": group.warnings,
            }


def model_names(record: Record) -> str:
    return ", ".join(PurePath(model["name"]).name for model in _main_models(record))


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    lines = [list(rows[0]), *(map(inert, row.values()) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def as_latex(rows: Sequence[Row]) -> str:
    """The table for LaTeX's booktabs package. Warnings are notes under the last row."""
    keys = ("run", "task", "model", "labels", "test_rows", "metric")

    def line(row: Row) -> str:
        score = f"{row['mean']:.3f}" + ("" if row["sd"] is None else rf" $\pm$ {row['sd']:.3f}")
        cells = [described(row[key], "latex") for key in keys]
        return " & ".join([*cells, score, str(row["n"]), row["differs_in"]]) + r" \\"

    header = (
        r"Run & Task & Model & Labels & Test rows & Metric & Mean $\pm$ s.d. & $n$ & Differs in"
    )
    top = [r"\begin{tabular}{lllrrlrrl}", r"\toprule", header + r" \\", r"\midrule"]
    warned = dict.fromkeys(f"{row['run']}: {row['warnings']}" for row in rows if row["warnings"])
    notes = [
        r"\multicolumn{9}{p{0.95\linewidth}}{\footnotesize " + described(note, "latex") + r"} \\"
        for note in warned
    ]
    return "\n".join([*top, *map(line, rows), r"\bottomrule", *notes, r"\end{tabular}", ""])


def _chosen(settings: Any) -> Any:
    """The settings without those that are off, or at either release's default precision.

    A later release records options that an earlier one lacked.
    """
    if not isinstance(settings, dict):
        return settings
    return {
        name: _chosen(own)
        for name, own in settings.items()
        if own is not False and own not in (None, [], {})
        if name != "dtype" or own not in ("auto", "float32")
    }


def _main_models(record: Record) -> list[Record]:
    models = record.get("models", {})
    return [models["model"]] if "model" in models else list(models.values())
