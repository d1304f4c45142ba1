"""A model card in the Hugging Face hub's format, from run records alone."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePath
from typing import TypedDict

from promptkit.json_types import JsonObject
from promptkit.report import tables
from promptkit.runs.frames import row_counts
from promptkit.runs.record import RunRecord
from promptkit.runs.results import Result
from promptkit.texts import as_line

_THREAD_WATTS, _GPU_WATTS = 10, 300
_GRAMS_PER_KWH = 475  # CodeCarbon's world average, which it credits to the IEA's report of 2019.

_text = partial(as_line, medium="markdown")


class Footprint(TypedDict):
    seconds: float
    kwh: float
    grams_co2: float
    assumptions: str


def estimate_footprint(records: Sequence[RunRecord], watts: float | None) -> Footprint:
    """The runs' energy and emissions, from their wall time and the `watts` or their hardware."""
    joules = sum(record["cost"]["seconds"] * (watts or _usual_watts(record)) for record in records)
    kwh, usual = joules / 3.6e6, f"{_THREAD_WATTS} W a CPU thread and {_GPU_WATTS} W a GPU"
    return {
        "seconds": sum(record["cost"]["seconds"] for record in records),
        "kwh": kwh,
        "grams_co2": kwh * _GRAMS_PER_KWH,
        "assumptions": (
            f"Nothing was metered. This takes {f'{watts:g} W' if watts else usual} for the wall "
            f"time, and {_GRAMS_PER_KWH} g a kWh (the world's average, from CodeCarbon). It leaves "
            "out pretraining, cooling, and making the hardware."
        ),
    }


def _usual_watts(record: RunRecord) -> float:
    hardware = record.get("hardware")
    threads, has_gpu = (hardware["threads"], bool(hardware["gpu"])) if hardware else (1, False)
    return (_THREAD_WATTS * threads + _GPU_WATTS * has_gpu) * record.get("processes", 1)


def render(records: Sequence[RunRecord], footprint: Footprint, title: str) -> str:
    """The card as Markdown. The first run is its subject, and any audits are listed after it."""
    audits = [record for record in records if record["command"].startswith("audit-")]
    others = [record for record in records if record not in audits]
    audit_lines = [line for record in audits for line in _audit(record)]
    limits = dict.fromkeys(line for record in records for line in _limits(record))
    sections = {
        "Data": _table([row for record in records for row in _data(record)]),
        "Results": [line for record in others for line in _results(record)],
        "Audits": audit_lines or ["None was given for this card."],
        "Limits": [f"- {line}" for line in limits],
        "Compute": _compute(records, footprint),
    }
    lines = ["---", _metadata(records, footprint, title), "---", "", f"# {_text(title)}", ""]
    lines += _table([row for record in records for row in _models(record)])
    for heading, body in sections.items():
        lines += [f"## {heading}", "", *body, ""] if body else []
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _metadata(records: Sequence[RunRecord], footprint: Footprint, title: str) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    subject = records[0]
    model, metrics = subject["models"].get("model"), subject["results"].get("metrics", {})
    task = subject.get("task", {}).get("name") or subject["command"].removeprefix("audit-")
    kind = "text-classification" if "task" in subject else "other"
    kind = "text-generation" if "answer_column" in subject.get("task", {}) else kind
    scores = [EvalResult(kind, task, task, name, value) for name, value in metrics.items()]
    data = ModelCardData(
        base_model=model["name"] if model and not model.get("local") else None,
        library_name="promptkit",
        tags=["promptkit", *dict.fromkeys(record["command"] for record in records)],
        model_name=title,
        eval_results=scores or None,
        co2_eq_emissions={
            "emissions": float(f"{footprint['grams_co2']:.3g}"),
            "source": footprint["assumptions"],
        },
    )
    return data.to_yaml()


def _models(record: RunRecord) -> Iterator[JsonObject]:
    for role, model in record["models"].items():
        name = PurePath(model["name"]).name if model.get("local") else model["name"]
        revision = model["revision"][:12]
        yield {"run": record["command"], "role": role, "model": name, "revision": revision}


def _data(record: RunRecord) -> Iterator[JsonObject]:
    """A row for each data file. Its folder is left out, since a card is for publishing."""
    run, origin = record["command"], record.get("credit") or "not stated"
    hashes = record.get("data", {}).get("sha256", "")
    for part, source in record["sources"].items():
        sha256 = (hashes.get(part, "") if isinstance(hashes, dict) else hashes)[:12]
        name = source if source.startswith("hf:") else PurePath(source).name
        yield {"run": run, "part": part, "file": name, "origin": origin, "sha256 of rows": sha256}


def _results(record: RunRecord) -> Iterator[str]:
    result = Result(**record["results"])
    yield from (f"### {record['command']}", "", f"- Labels used: {result.labels_used}")
    if options := record.get("options"):
        yield f"- Effort: {options['effort']}; seeds: {_text(options['seeds'])}"
    for name in ("chosen", "estimate", "controls", "advantage"):
        if (value := getattr(result, name)) is not None:
            yield f"- {name.capitalize()}: {_text(value)}"
    yield ""
    yield from _table(
        [
            {"metric": name, "value": value, "test rows": result.n_test}
            | row_counts(result)
            | ({"s.d. over seeds": result.metrics_sd.get(name)} if result.metrics_sd else {})
            for name, value in (result.metrics or {}).items()
        ]
    )


def _audit(record: RunRecord) -> Iterator[str]:
    details = record["results"]["details"]
    yield from (f"### {record['command'].removeprefix('audit-')}", "")
    for name in ("variant", "scorer", "samples"):
        if name in details:
            yield f"- {name.capitalize()}: {_text(details[name])}"
    if record["results"].get("seeds"):
        yield "- The tables are the first seed's."
    yield from (f"- Labels used: {record['results']['labels_used']}", "- Intervals are 95%.", "")
    for rows in tables.of_audit(details).values():
        yield from _table(rows)


def _limits(record: RunRecord) -> Iterator[str]:
    results = record["results"]
    if "task" in record and results["labels_used"]:
        yield "It was chosen from few labels, so another draw of them may score differently."
    if "task" in record:
        yield "Its scores hold for rows like those tested, and it keeps its base model's biases."
    if record["command"] == "detox":
        yield "Detoxification removes only some harm, and can silence dialects and minorities."
    if caveat := results.get("details", {}).get("caveat"):
        yield f"{record['command'].removeprefix('audit-')}: {_text(caveat)}"
    folders = [model["name"] for model in record["models"].values() if model.get("local")]
    paths = [path for path in (*record["sources"].values(), *folders) if PurePath(path).parts[1:]]
    for warning in results["warnings"]:
        for path in paths:
            warning = warning.replace(path, PurePath(path).name)
        yield _text(warning)


def _compute(records: Sequence[RunRecord], footprint: Footprint) -> list[str]:
    rows = [
        {
            "run": record["command"],
            "seconds": f"{record['cost']['seconds']:.0f}",
            **{key: record.get(key) for key in ("processes", "hardware", "versions")},
        }
        for record in records
    ]
    total = "About {kwh:.2g} kWh and {grams_co2:.2g} g of CO2. {assumptions}".format(**footprint)
    return [*_table(rows), total]


def _table(rows: Sequence[JsonObject]) -> list[str]:
    if not rows:
        return []
    header = [name.replace("_", " ") for name in rows[0]]
    lines = [header, ["---"] * len(header), *(map(_text, row.values()) for row in rows)]
    return [*(f"| {' | '.join(cells)} |" for cells in lines), ""]
