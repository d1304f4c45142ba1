"""One self-contained HTML page from run folders."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from promptkit.report import charts, comparison
from promptkit.report.comparison import Record, Row
from promptkit.runs.folder import CURVES_PLOT, PLOTS_FOLDER
from promptkit.runs.frames import row_counts
from promptkit.texts import described, encodable

_CANDIDATES, _CLASSES, _SUSPECTS = 20, 15, 50


@dataclass(frozen=True)
class Panel:
    kind: str
    """The name of the macro in page.html that shows the content."""
    title: str
    content: Any
    note: str = ""


def render(runs: Mapping[str, tuple[Path, Record]], table: Sequence[Row]) -> str:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"described": described, "base64": lambda data: b64encode(data).decode()}
    source = (files("promptkit.report") / "page.html").read_text(encoding="utf-8")
    sections = [
        {
            "name": name,
            "record": record,
            "models": comparison.model_names(record),
            "row_counts": row_counts(record["results"]),
            "panels": [*_panels(folder, record["results"])],
        }
        for name, (folder, record) in runs.items()
    ]
    return encodable(environment.from_string(source).render(sections=sections, comparison=table))


def _panels(folder: Path, results: Record) -> Iterator[Panel]:
    details, metrics = results.get("details", {}), results.get("metrics", {})
    if candidates := results.get("candidates"):
        yield _ranking(candidates)
    if "stages" in details and metrics:
        yield Panel("image", "Generations", charts.stages(details["stages"], next(iter(metrics))))
    if details.get("layers"):
        image = charts.layers(details["layers"], results["chosen"]["layer"], results["controls"])
        yield Panel("image", "Layers and controls", image, "The choice saw no test row.")
    if found := results.get("diagnostics"):
        yield _confusion(found["confusion"])
        yield Panel("image", "Calibration", charts.calibration(found["calibration"]))
        if found["mistakes"]:
            yield Panel("table", "The most confident mistakes", found["mistakes"])
    yield from _held_out(results)
    for name in ("claims", "summary", "evidence"):
        if details.get(name):
            yield Panel("table", name.capitalize(), details[name])
    if isinstance(details.get("tables"), dict):
        yield from _audit(details["tables"])
    if (folder / CURVES_PLOT).is_file():
        yield Panel("image", "Learning curves", (folder / CURVES_PLOT).read_bytes())
    for path in sorted((folder / PLOTS_FOLDER).glob("*.png")):
        yield Panel("image", path.stem.replace("_", " ").capitalize(), path.read_bytes())


def _held_out(results: Record) -> Iterator[Panel]:
    """What the labelled rows show, each answered by a model that had not seen it."""
    note = "From the labelled rows, each held out in turn."
    if recall := results.get("estimate", {}).get("recall"):
        rows = [{"class": name, "recall": recall[name]} for name in sorted(recall, key=recall.get)]
        yield Panel("table", "Recall", rows, note)
    cells = results.get("details", {}).get("confusion", ())
    if confused := [cell for cell in cells if cell["label"] != cell["predicted"]]:
        confused.sort(key=lambda cell: -cell["rows"])
        yield Panel("table", "Classes that get confused", confused[:_CLASSES], note)
    if suspects := results.get("suspects"):
        title = f"Suspects: {len(suspects[:_SUSPECTS])} of {len(suspects)} labels that look wrong"
        yield Panel("table", title, suspects[:_SUSPECTS], note)


def _ranking(candidates: Sequence[Row]) -> Panel:
    shown = candidates[:_CANDIDATES]
    longest = max(candidate["loss"] for candidate in shown) or 1.0
    return Panel(
        "ranking",
        f"Candidates: the best {len(shown)} of {len(candidates)}",
        [{**candidate, "share": candidate["loss"] / longest} for candidate in shown],
        "Lower is better. Losses compare only where the learner and the rows are the same, and "
        "the winner's is optimistic.",
    )


def _confusion(cells: Sequence[Row]) -> Panel:
    counts = {(cell["label"], cell["predicted"]): cell["rows"] for cell in cells}
    totals, errors = Counter[str](), Counter[str]()
    for (label, predicted), rows in counts.items():
        totals[label] += rows
        errors.update(dict.fromkeys((label, predicted), rows * (label != predicted)))
    worst = {label for label, _ in errors.most_common(_CLASSES)}
    labels = [label for label in dict.fromkeys([*totals, *errors]) if label in worst]
    grid = {
        label: [(n := counts.get((label, said), 0), n / (totals[label] or 1)) for said in labels]
        for label in labels
    }
    cut = f" These are the {_CLASSES} classes with most errors." if len(errors) > _CLASSES else ""
    return Panel("confusion", "Confusion", grid, f"Rows are labels, and columns predictions.{cut}")


def _audit(tables: Mapping[str, Sequence[Row]]) -> Iterator[Panel]:
    for name, rows in tables.items():
        if name in ("curve", "buckets"):  # The run's own plot shows these.
            continue
        for keys in charts.interval_columns(rows[0]):
            yield Panel(
                "image", keys[0].replace("_", " ").capitalize(), charts.intervals(rows, keys)
            )
        yield Panel("table", name.replace("_", " ").capitalize(), rows)
