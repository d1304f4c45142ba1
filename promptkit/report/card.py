"""A model card in the Hugging Face hub's format, from run records alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from promptkit.report import energy
from promptkit.runs.frames import row_counts
from promptkit.texts import described

Record = Mapping[str, Any]

_text = partial(described, medium="markdown")
_AUDIT_TABLES = (
    "crows_pairs",
    "stereoset",
    "hate_speech",
    "categories",
    "toxicity",
    "costs",
    "corpus",
    "safety",
    "recovery",
    "attributes",
    "false_alarms",
    "filters",
    "overlap",
)


def compute(records: Sequence[Record], country: str | None, watts: float | None) -> dict[str, Any]:
    place, grams = energy.grid(country)
    seconds = [record["cost"]["seconds"] for record in records]
    powers = [watts or energy.watts(record) for record in records]
    kwh = sum(time * power for time, power in zip(seconds, powers, strict=True)) / 3.6e6
    usual = f"{energy.THREAD_WATTS} W a CPU thread and {energy.GPU_WATTS} W a GPU"
    return {
        "seconds": sum(seconds),
        "kwh": kwh,
        "grams_co2": kwh * grams,
        "assumptions": (
            f"Nothing was metered. This takes {f'{watts:g} W' if watts else usual} for "
            f"the wall time, and {grams:.0f} g a kWh ({place}, from CodeCarbon). It leaves out "
            "pretraining, cooling, and making the hardware."
        ),
    }


def render(records: Sequence[Record], cost: Mapping[str, Any], title: str) -> str:
    """The card as Markdown. The first run is its subject, and any audits are listed after it."""
    audits = [record for record in records if record["command"].startswith("audit-")]
    others = [record for record in records if record not in audits]
    sections = {
        "Data": _table([row for record in records for row in _data(record)]),
        "Results": [line for record in others for line in _results(record)],
        "Audits": [line for record in audits for line in _audit(record)]
        or ["None was given for this card."],
        "Limits": list(
            dict.fromkeys(f"- {line}" for record in records for line in _limits(record))
        ),
        "Compute": _compute(records, cost),
    }
    lines = ["---", _metadata(records, cost, title), "---", "", f"# {_text(title)}", ""]
    lines += _table([row for record in records for row in _models(record)])
    for heading, body in sections.items():
        lines += [f"## {heading}", "", *body, ""] if body else []
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _metadata(records: Sequence[Record], cost: Mapping[str, Any], title: str) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    subject = records[0]
    name, results = subject["models"].get("model", {}).get("name", ""), subject["results"]
    task = subject.get("task", {}).get("name") or subject["command"].removeprefix("audit-")
    kind = "text-classification" if "task" in subject else "other"
    scores = [
        EvalResult(kind, task, task, *metric) for metric in results.get("metrics", {}).items()
    ]
    data = ModelCardData(
        base_model=name if _from_hub(subject["models"].get("model")) else None,
        library_name="promptkit",
        tags=["promptkit", *dict.fromkeys(record["command"] for record in records)],
        model_name=title,
        eval_results=scores or None,
        co2_eq_emissions={
            "emissions": float(f"{cost['grams_co2']:.3g}"),
            "source": cost["assumptions"],
        },
    )
    return data.to_yaml()


def _from_hub(model: Record | None) -> bool:
    return bool(model and not model.get("local"))


def _models(record: Record) -> Iterator[dict[str, Any]]:
    for role, model in record["models"].items():
        name = model["name"] if _from_hub(model) else PurePath(model["name"]).name
        yield {
            "run": record["command"],
            "role": role,
            "model": name,
            "revision": model["revision"][:12],
        }


def _data(record: Record) -> Iterator[dict[str, Any]]:
    """A row for each data file. Its folder is left out, since a card is for publishing."""
    hashes, origin = record.get("data", {}).get("sha256", ""), record.get("credit") or "not stated"
    for part, source in record["sources"].items():
        sha256 = hashes.get(part, "") if isinstance(hashes, dict) else hashes
        name = source if source.startswith("hf:") else PurePath(source).name
        yield {
            "run": record["command"],
            "part": part,
            "file": name,
            "origin": origin,
            "sha256 of rows": sha256[:12],
        }


def _results(record: Record) -> Iterator[str]:
    results = record["results"]
    yield from (f"### {record['command']}", "", f"- Labels used: {results['labels_used']}")
    if options := record.get("options"):
        yield f"- Effort: {options['effort']}; seeds: {_text(options['seeds'])}"
    for name in ("chosen", "estimate", "controls", "advantage"):
        if results.get(name) is not None:
            yield f"- {name.capitalize()}: {_text(results[name])}"
    yield ""
    spread = results.get("metrics_sd", {})
    yield from _table(
        [
            {"metric": name, "value": value, "test rows": results.get("n_test")}
            | row_counts(results)
            | ({"s.d. over seeds": spread.get(name)} if spread else {})
            for name, value in results.get("metrics", {}).items()
        ]
    )


def _audit(record: Record) -> Iterator[str]:
    details = record["results"]["details"]
    yield from (f"### {record['command'].removeprefix('audit-')}", "")
    for name in ("variant", "scorer", "samples"):
        if name in details:
            yield f"- {name.capitalize()}: {_text(details[name])}"
    if record["results"].get("seeds"):
        yield "- The tables are the first seed's."
    yield from (f"- Labels used: {record['results']['labels_used']}", "- Intervals are 95%.", "")
    for name in _AUDIT_TABLES:
        yield from _table(details["tables"].get(name, []))


def _limits(record: Record) -> Iterator[str]:
    results = record["results"]
    if "task" in record and results["labels_used"]:
        yield "It was chosen from few labels, so another draw of them may score differently."
    if "task" in record:
        yield "Its scores hold for rows like those tested, and it keeps its base model's biases."
    if record["command"] == "detox":
        yield "Detoxification removes only some harm, and can silence dialects and minorities."
    if caveat := results.get("details", {}).get("caveat"):
        yield f"{record['command'].removeprefix('audit-')}: {_text(caveat)}"
    folders = [model["name"] for model in record["models"].values() if not _from_hub(model)]
    paths = [path for path in (*record["sources"].values(), *folders) if PurePath(path).parts[1:]]
    for warning in results["warnings"]:
        for path in paths:
            warning = warning.replace(path, PurePath(path).name)
        yield _text(warning)


def _compute(records: Sequence[Record], cost: Mapping[str, Any]) -> list[str]:
    rows = [
        {"run": r["command"], "seconds": f"{r['cost']['seconds']:.0f}", "processes": r["processes"]}
        | {"hardware": r.get("hardware"), "versions": r["versions"]}
        for r in records
    ]
    total = (
        f"About {cost['kwh']:.2g} kWh and {cost['grams_co2']:.2g} g of CO2. {cost['assumptions']}"
    )
    return [*_table(rows), total]


def _table(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    if not rows:
        return []
    header = [name.replace("_", " ") for name in rows[0]]
    lines = [header, ["---"] * len(header), *(map(_text, row.values()) for row in rows)]
    return [*(f"| {' | '.join(cells)} |" for cells in lines), ""]
