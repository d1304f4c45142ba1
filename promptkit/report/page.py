"""One self-contained HTML page from run folders."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from promptkit.json_types import JsonObject
from promptkit.report import charts, comparison
from promptkit.runs.folder import CURVES_PLOT, PLOTS_FOLDER
from promptkit.runs.frames import row_counts
from promptkit.runs.record import RunRecord
from promptkit.runs.results import Result
from promptkit.texts import as_line, encodable

_CANDIDATES, _CLASSES, _SUSPECTS = 20, 15, 50  # The most that a panel shows.


@dataclass(frozen=True)
class Panel:
    kind: str
    """The name of the macro in page.html that shows the content."""
    title: str
    content: bytes | Sequence[JsonObject] | JsonObject
    note: str = ""


def render(
    folders: Sequence[Path],
    records: Mapping[str, RunRecord],
    table: Sequence[JsonObject],
    differences: Sequence[JsonObject],
    caveats: Sequence[str],
) -> str:
    """`caveats` are the warnings about the paired `differences`."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"as_line": as_line, "base64": lambda data: b64encode(data).decode()}
    source = (files("promptkit.report") / "page.html").read_text(encoding="utf-8")
    sections = [
        {
            "name": name,
            "record": record,
            "models": comparison.model_names(record),
            "row_counts": row_counts(Result(**record["results"])),
            "panels": [*_panels(folder, Result(**record["results"]))],
        }
        for folder, (name, record) in zip(folders, records.items(), strict=True)
    ]
    content = {"comparison": table, "differences": differences, "caveats": caveats}
    return encodable(environment.from_string(source).render(content, sections=sections))


def _panels(folder: Path, result: Result) -> Iterator[Panel]:
    details, metrics = result.details or {}, result.metrics
    if "pasted" in details:
        yield from _optimized(details)
    if result.candidates:
        yield _ranking(result.candidates)
    if "stages" in details and metrics:
        yield Panel("image", "Generations", charts.stages(details["stages"], next(iter(metrics))))
    if details.get("layers") and result.chosen:
        image = charts.layers(details["layers"], result.chosen["layer"], result.controls or {})
        yield Panel("image", "Layers and controls", image, "The choice saw no test row.")
    if diagnostics := result.diagnostics:
        yield _confusion(diagnostics["confusion"])
        yield Panel("image", "Calibration", charts.calibration(diagnostics["calibration"]))
        if diagnostics["mistakes"]:
            yield Panel("table", "The most confident mistakes", diagnostics["mistakes"])
    yield from _held_out(result)
    for name in ("claims", "summary", "evidence"):
        if details.get(name):
            yield Panel("table", name.capitalize(), details[name])
    if isinstance(details.get("tables"), dict):
        yield from _audit(details["tables"])
    if (folder / CURVES_PLOT).is_file():
        yield Panel("image", "Learning curves", (folder / CURVES_PLOT).read_bytes())
    for path in sorted((folder / PLOTS_FOLDER).glob("*.png")):
        yield Panel("image", path.stem.replace("_", " ").capitalize(), path.read_bytes())


def _optimized(details: JsonObject) -> Iterator[Panel]:
    scores = {name: details[name]["score"] for name in ("given", "pasted")}
    figures = {
        "metric": details["metric"],
        "your prompt": scores["given"],
        "prompt.json": scores["pasted"],
    }
    gain = {"gain" if name == "mean" else name: value for name, value in details["gain"].items()}
    yield Panel("table", "Gain", [figures | gain], details["verdict"])
    if details.get("diff"):
        yield Panel("diff", "Changes to the instructions", details["diff"].splitlines())
    if "calls" in details:
        yield Panel("table", "Cost in calls and tokens", [details["calls"]])
    for name in filter(details.get, ("better", "worse")):
        yield Panel("table", f"Rows that got {name}", details[name])
    note = "In the order tried. These rows made the choice, so the winner's score is optimistic."
    if "standings" in details:
        yield Panel("table", "Candidates", details["standings"], note)


def _held_out(result: Result) -> Iterator[Panel]:
    """What the labelled rows show, each answered by a model that had not seen it."""
    note = "From the labelled rows, each held out in turn."
    if recall := (result.estimate or {}).get("recall"):
        rows = [{"class": name, "recall": recall[name]} for name in sorted(recall, key=recall.get)]
        yield Panel("table", "Recall", rows, note)
    cells = (result.details or {}).get("confusion", ())
    if confused := [cell for cell in cells if cell["label"] != cell["predicted"]]:
        confused.sort(key=lambda cell: -cell["rows"])
        yield Panel("table", "Classes that get confused", confused[:_CLASSES], note)
    if suspects := result.suspects:
        title = f"Suspects: {len(suspects[:_SUSPECTS])} of {len(suspects)} labels that look wrong"
        yield Panel("table", title, suspects[:_SUSPECTS], note)


def _ranking(candidates: Sequence[JsonObject]) -> Panel:
    best = candidates[:_CANDIDATES]
    highest_loss = max(candidate["loss"] for candidate in best) or 1.0
    return Panel(
        "ranking",
        f"Candidates: the best {len(best)} of {len(candidates)}",
        [{**candidate, "share": candidate["loss"] / highest_loss} for candidate in best],
        "Lower is better. Losses compare only where the learner and the rows are the same, and "
        "the winner's is optimistic.",
    )


def _confusion(cells: Sequence[JsonObject]) -> Panel:
    counts = {(cell["label"], cell["predicted"]): cell["rows"] for cell in cells}
    totals, errors = Counter[str](), Counter[str]()
    for (label, predicted), rows in counts.items():
        totals[label] += rows
        errors.update(dict.fromkeys((label, predicted), rows * (label != predicted)))
    worst = {label for label, _ in errors.most_common(_CLASSES)}
    labels = [label for label in dict.fromkeys([*totals, *errors]) if label in worst]
    grid = {
        label: [(n := counts.get((label, guess), 0), n / (totals[label] or 1)) for guess in labels]
        for label in labels
    }
    cut = f" These are the {_CLASSES} classes with most errors." if len(errors) > _CLASSES else ""
    return Panel("confusion", "Confusion", grid, f"Rows are labels, and columns predictions.{cut}")


def _audit(tables: Mapping[str, Sequence[JsonObject]]) -> Iterator[Panel]:
    for name, rows in tables.items():
        if name in ("curve", "buckets"):  # The run's saved plot shows these.
            continue
        for keys in charts.interval_columns(rows[0]):
            title = keys[0].replace("_", " ").capitalize()
            yield Panel("image", title, charts.intervals(rows, keys))
        yield Panel("table", name.replace("_", " ").capitalize(), rows)
