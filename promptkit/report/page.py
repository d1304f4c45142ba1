"""One self-contained HTML page from run folders."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain
from pathlib import Path

from promptkit.json_types import JsonObject
from promptkit.report import charts, comparison, tables, verdicts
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
    results = [Result(**record["results"]) for record in records.values()]
    sections = [
        {
            "name": name,
            "record": record,
            "verdict": " ".join(verdicts.of_run(record["command"], result)),
            "models": comparison.model_names(record),
            "row_counts": row_counts(result),
            "panels": [*_panels(folder, result)],
        }
        for folder, (name, record), result in zip(folders, records.items(), results, strict=True)
    ]
    content = {"comparison": table, "differences": differences, "caveats": caveats}
    content["verdict"] = " ".join(verdicts.paired(differences))
    return encodable(environment.from_string(source).render(content, sections=sections))


def _panels(folder: Path, result: Result) -> Iterator[Panel]:
    details, metrics = result.details or {}, result.metrics
    if "pasted" in details:
        yield from _optimized(details)
    if result.candidates:
        yield from _searched(result, result.candidates)
    if patterns := (result.chosen or {}).get("patterns"):
        yield Panel("table", "Patterns", patterns)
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
        yield from _audit(details)
    if (folder / CURVES_PLOT).is_file():
        yield Panel("image", "Learning curves", (folder / CURVES_PLOT).read_bytes())
    for path in sorted((folder / PLOTS_FOLDER).glob("*.png")):
        yield Panel("image", path.stem.replace("_", " ").capitalize(), path.read_bytes())


def _optimized(details: JsonObject) -> Iterator[Panel]:
    given, pasted = details["given"]["score"], details["pasted"]["score"]
    figures = {"metric": details["metric"], "your prompt": given, "prompt.json": pasted}
    gain = {"gain" if name == "mean" else name: value for name, value in details["gain"].items()}
    yield Panel("table", "Gain", [figures | gain], "Low and high are the ends of its 90% interval.")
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


def _searched(result: Result, candidates: Sequence[JsonObject]) -> Iterator[Panel]:
    members = tables.winner(result)
    keys = ("share", "template", "label_words", "system", "training")
    rows = [{key: pvp.get(key) for key in keys if members[0].get(key)} for pvp in members]
    yield Panel("table", "The winner is a blend" if rows[1:] else "The winner", rows)
    if lines := (result.details or {}).get("comparison"):
        yield Panel("table", "Before and after", lines)
    if candidates[1:]:
        best = tables.of_candidates([*chain(*tables.by_loss(candidates))][:_CANDIDATES])
        note = (
            "A lower loss is better, but optimistic, and the winner need not have the lowest. "
            "Losses compare only where they were ranked in the same way, on as many rows."
        )
        yield Panel("table", f"Candidates: the best {len(best)} of {len(candidates)}", best, note)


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


def _audit(details: JsonObject) -> Iterator[Panel]:
    for name, rows in tables.of_audit(details).items():
        for keys in charts.interval_columns(rows[0]):
            title = keys[0].replace("_", " ").capitalize()
            yield Panel("image", title, charts.intervals(rows, keys))
        yield Panel("table", name.replace("_", " ").capitalize(), tables.figures_first(rows))
