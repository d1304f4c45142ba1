"""Several runs as a paper's table: mean, s.d. and n over seeds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import fmean, pstdev

from promptkit.data.files.output import csv_value
from promptkit.json_types import JsonObject, JsonValue
from promptkit.runs.frames import per_seed, row_counts
from promptkit.runs.identity import digest
from promptkit.runs.record import ModelRecord, RunRecord
from promptkit.runs.results import Result
from promptkit.texts import as_line

_SETTINGS = ("command", "task", "tasks", "data", "pvps", "models", "scorer")
_DIFFERENCE_COLUMNS = {
    "first_run": "a",
    "difference": "mean",
    **{key: key for key in ("low", "high", "p_value")},
}
_LATEX_DIFFERENCE = "${difference:+.3f}$ [${low:+.3f}$, ${high:+.3f}$] & {p_value:.2g}"


@dataclass(frozen=True)
class _Group:
    """Runs that differ in their seeds alone."""

    record: RunRecord
    """The first run's."""
    results: dict[str, Result]
    """By the run's name."""

    @property
    def seed_results(self) -> list[JsonObject]:
        return [seed for result in self.results.values() for seed in per_seed(result)]

    @property
    def metrics_by_seed(self) -> dict[int | None, dict[str, float]]:
        return {seed.get("seed"): seed.get("metrics") or {} for seed in self.seed_results}

    @property
    def warnings(self) -> str:
        results, total = self.results.values(), len(self.seed_results)
        warnings = [sentence for result in results for sentence in result.warnings]
        warnings += [f"Test rows {what}: {count}." for what, count in row_counts(*results).items()]
        if repeats := total - len(self.metrics_by_seed):
            warnings.append(f"{repeats} of {total} scores repeat a seed, and are left out.")
        return " ".join(dict.fromkeys(warnings))

    @property
    def labels(self) -> list[str]:
        """What groups must share to be compared: the labels, the answer column or the command."""
        task = self.record.get("task", {})
        return sorted(task.get("labels", [task.get("answer_column", self.record["command"])]))

    def conditions(self) -> JsonObject:
        """What two groups must share for their scores to be comparable."""
        record, results = self.record, self.record["results"]
        data = record.get("data", {})
        hashes = data.get("sha256") or record.get("tasks")
        splits = hashes if "task" in record and hashes else {}
        is_sampled = data.get("max_test") or record.get("options", {}).get("max_test")
        sample_seeds = set(self.metrics_by_seed) if is_sampled else None
        return {
            "labels": results["labels_used"] and (results["labels_used"], splits.get("train")),
            "model": [(model["name"], model["revision"]) for model in _main_models(record)],
            "test rows": (splits.get("test", hashes), results.get("n_test"), sample_seeds),
        }


def _groups(records: Mapping[str, RunRecord]) -> Iterator[tuple[_Group, _Group]]:
    """Each group, with the first one on the same task."""
    groups: dict[str, _Group] = {}
    for name, record in records.items():
        settings = {key: record.get(key) for key in _SETTINGS}
        settings["options"] = {**record.get("options", {}), "seeds": None}
        group = groups.setdefault(digest(_without_defaults(settings)), _Group(record, {}))
        group.results[name] = Result(**record["results"])
    for group in groups.values():
        yield group, next(other for other in groups.values() if other.labels == group.labels)


def pairs(records: Mapping[str, RunRecord]) -> list[tuple[list[str], list[str]]]:
    """The runs to compare by row: any two, or each task's first group with each later one."""
    scored = {n: r for n, r in records.items() if "task" in r and r["results"].get("metrics")}
    if len(names := list(scored)) == 2:
        return [(names[:1], names[1:])]
    return [([*a.results], [*b.results]) for b, a in _groups(scored) if a is not b]


def scores_table(records: Mapping[str, RunRecord]) -> Iterator[JsonObject]:
    """A row for each group and metric. `differs_in` is against the first run on the same task."""
    for group, baseline in _groups(records):
        record = group.record
        expected, conditions = baseline.conditions(), group.conditions()
        differing = [key for key in expected if expected[key] != conditions[key]]
        for metric in record["results"].get("metrics", {}):
            scores = [seed[metric] for seed in group.metrics_by_seed.values() if metric in seed]
            yield {
                "run": " + ".join(group.results),
                "command": record["command"],
                "task": record.get("task", {}).get("name", ""),
                "model": model_names(record),
                "labels": max(result.labels_used for result in group.results.values()),
                "test_rows": record["results"].get("n_test"),
                "metric": metric,
                "mean": fmean(scores),
                "sd": pstdev(scores) if len(scores) > 1 else None,
                "n": len(scores),
                "differs_in": ", ".join(differing),
                "warnings": group.warnings,
            }


def model_names(record: RunRecord) -> str:
    return ", ".join(PurePath(model["name"]).name for model in _main_models(record))


def with_differences(rows: Sequence[JsonObject], paired: Sequence[JsonObject]) -> list[JsonObject]:
    """The table with each paired difference on the row of its later run, if there are any."""
    found = {(row["b"], row["metric"]): row for row in paired}
    matches = [found.get((row["run"], row["metric"]), {}) for row in rows]
    columns = _DIFFERENCE_COLUMNS if any(matches) else {}
    return [
        row | {column: match.get(key) for column, key in columns.items()}
        for row, match in zip(rows, matches, strict=True)
    ]


def as_csv(rows: Sequence[JsonObject]) -> str:
    text = io.StringIO()
    lines = [list(rows[0]), *(map(csv_value, row.values()) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def as_latex(rows: Sequence[JsonObject]) -> str:
    """The table for LaTeX's booktabs package. Warnings are notes under the last row."""
    keys = ("run", "task", "model", "labels", "test_rows", "metric")

    def line(row: JsonObject) -> str:
        score = f"{row['mean']:.3f}" + ("" if row["sd"] is None else rf" $\pm$ {row['sd']:.3f}")
        cells = [as_line(row[key], "latex") for key in keys]
        cells += [score, str(row["n"]), row["differs_in"]]
        if "difference" in row:
            cells.append(_LATEX_DIFFERENCE.format(**row) if row["first_run"] else "&")
        return " & ".join(cells) + r" \\"

    names = r"Run & Task & Model & Labels & Test rows & Metric & Mean $\pm$ s.d. & $n$ & Differs in"
    layout = "lllrrlrrl"
    if "difference" in rows[0]:
        names, layout = names + r" & First run less this [90\% interval] & $p$", layout + "rr"
    top = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", names + r" \\", r"\midrule"]
    warnings = dict.fromkeys(f"{row['run']}: {row['warnings']}" for row in rows if row["warnings"])
    opening = rf"\multicolumn{{{len(layout)}}}" + r"{p{0.95\linewidth}}{\footnotesize "
    notes = [opening + as_line(note, "latex") + r"} \\" for note in warnings]
    return "\n".join([*top, *map(line, rows), r"\bottomrule", *notes, r"\end{tabular}", ""])


def _without_defaults(settings: JsonValue) -> JsonValue:
    """The settings without those that are off, and without a dtype that is some release's default.

    A run then pools with one from a later release, which records more options.
    """
    if not isinstance(settings, dict):
        return settings
    return {
        name: _without_defaults(value)
        for name, value in settings.items()
        if value is not False and value not in (None, [], {})
        if name != "dtype" or value not in ("auto", "float32")
    }


def _main_models(record: RunRecord) -> list[ModelRecord]:
    models = record.get("models", {})
    return [models["model"]] if "model" in models else list(models.values())
