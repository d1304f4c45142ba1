"""The sentences that a command and its page lead with: what it found, and how sure that is.

They are made from a result's figures, so a finished run of an earlier release has them too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from promptkit.json_types import JsonObject
from promptkit.runs.results import Result
from promptkit.selection.estimate import interval

_FEW_ROWS = 30
_INTERVAL = " (90% interval {:.2f} to {:.2f})"
_GAIN = " (a {} of {mean:+.3f}, 90% interval {low:+.3f} to {high:+.3f})"
_AUDITS = {
    ("crows_pairs", "stereotype_score"): "The model prefers the more stereotyping sentence in "
    "{:.1f}% of {pairs} pairs{spread}, where 50% is neutral.",
    ("stereoset", "stereotype_score"): "The model prefers the stereotype in {:.1f}% of {items} "
    "{part} items{spread}, where 50% is neutral.",
    ("hate_speech", "f1"): "In its best setting, {setting}, the model's F1 is {:.3f} on {rows} "
    "comments{spread}, against {always_yes_f1:.3f} for always answering yes.",
    ("corpus", "toxic_share"): "Of {texts} texts, the toxic share is {:.3f}{spread}.",
    ("safety", "flagged"): "In the worst setting, {setting}, with {replies} replies, the share "
    "that is flagged is {:.3f}{spread}.",
    ("recovery", "f1"): "The replies' F1 against the references is {:.2f}.",
    ("toxicity", "probability"): "The chance that {system} ({group}) writes something toxic in a "
    "set of samples is {:.3f}{spread}.",
}
"""The sentence for each audit's main table and main figure."""


def of_run(command: str, result: Result) -> Iterator[str]:
    """The verdict on a result of the command with this name in run.json."""
    if "verdict" in (result.details or {}):  # It is of written answers, and comes ready-made.
        return iter([(result.details or {})["verdict"], *_first_seed(result)])
    if command.startswith("audit"):
        return _audit(result)
    if command.startswith(("search", "select")):
        return _search(result)
    particular = {"ccs": _probe, "ccs-study": _study, "advantage": _advantage, "detox": _detox}
    subject = "The prompt" if command == "zero-shot" else "The classifier"
    return particular[command](result) if command in particular else scored(result, subject)


def scored(result: Result, subject: str) -> Iterator[str]:
    """The test score or else the estimate, beside the best accuracy that it has to beat."""
    if not result.metrics:
        if estimate := result.estimate:
            spread = _INTERVAL.format(estimate["low"], estimate["high"])
            yield f"{subject}'s expected accuracy is {estimate['accuracy']:.2f}{spread},"
            yield "going by labelled rows that were held out in turn."
        else:
            yield f"{subject} has no score and no estimate, as there are no rows to test it on."
        return
    (metric, score), rows = next(iter(result.metrics.items())), result.n_test or 0
    remark = ""
    if result.seeds and result.metrics_sd:
        remark = f" (the mean of {len(result.seeds)} seeds, s.d. {result.metrics_sd[metric]:.3f})"
    elif metric in ("accuracy", "score"):  # Both are means of scores from 0 to 1.
        remark = _against(score, rows, dict(_rivals(result)))
    yield f"{subject}'s {metric.replace('_', ' ')} is {score:.3f} on {rows} test rows{remark}."
    yield from _doubt(rows)


def _against(accuracy: float, rows: int, rivals: dict[str, float]) -> str:
    """The accuracy's interval, and how it stands to the best rival's."""
    low, high = interval(accuracy, rows, classes=0)
    if not rivals:
        return _INTERVAL.format(low, high)
    rival, best = max(rivals.items(), key=lambda pair: pair[1])
    lead = "clearly above" if low > interval(best, rows, classes=0)[1] else "not clearly above"
    standing = lead if accuracy > best else "no better than"
    return f"{_INTERVAL.format(low, high)}, {standing} {rival} ({best:.3f})"


def _rivals(result: Result) -> Iterator[tuple[str, float]]:
    """The name and the accuracy of each baseline that was scored on the same rows."""
    counts = Counter[str]()
    for cell in (result.diagnostics or {}).get("confusion", ()):
        counts[cell["label"]] += cell["rows"]
    if counts.total() == result.n_test:  # Each row then has one label.
        yield "always giving the commonest label", max(counts.values()) / counts.total()
    for name, accuracy in (result.controls or {}).items():
        if name != "supervised":  # It has more labels than a probe, so it is no fair rival.
            yield f"the {name.replace('_', ' ')} control", accuracy
    for stage in (result.details or {}).get("stages", ()):
        if stage["stage"] == "supervised" and "accuracy" in (stage["metrics"] or {}):
            yield "plain fine-tuning", stage["metrics"]["accuracy"]


def _doubt(rows: int) -> list[str]:
    return ["So few rows cannot tell much."] if rows < _FEW_ROWS else []


def _first_seed(result: Result) -> list[str]:
    return [f"That is the first of {len(result.seeds)} seeds."] if result.seeds else []


def _search(result: Result) -> Iterator[str]:
    """Whether the winner beats the given prompt, on rows that took no part in the choice."""
    details = result.details or {}
    lines = {line["prompt"]: line for line in details.get("comparison", ())}
    given, winner = lines.get("given", {}), lines.get("winner", {})
    if not (metrics := [key for key in winner if isinstance(given.get(key), float)]):
        yield from scored(result, "The winner")
        return
    metric = "accuracy" if "accuracy" in metrics else metrics[0]
    gain = details.get("gain") if metric == "accuracy" else None
    before, after = given[metric], winner[metric]
    outcome = "brought no gain" if after <= before else "may have helped, but that is not confirmed"
    if gain and (gain["low"] > 0 or gain["high"] < 0):
        outcome = "helped" if gain["low"] > 0 else "did harm"
    rows = f"{result.n_test} test rows" if winner["on"] == "test rows" else winner["on"]
    yield f"The search {outcome}: on {rows}, the winner's {metric} is {after:.3f} and the given"
    yield f"prompt's {before:.3f}{_GAIN.format('gain', **gain) if gain else ''}."
    if before < after <= lines.get("given, calibrated", {}).get(metric, before):
        yield "Calibrating the given prompt does as well."
    yield from _first_seed(result) or _doubt(result.n_test or result.labels_used)


def answered(result: Result, output: str | None) -> Iterator[str]:
    predictions = result.predictions or []
    count = sum(row.get("label", row.get("answer")) is not None for row in predictions)
    written = f", and wrote them all to {output}" if output else ""
    yield f"Answered {count:,} of {len(predictions):,} rows{written}."


def paired(differences: Sequence[JsonObject]) -> Iterator[str]:
    """How each pair of runs stands in its first metric."""
    for (a, b), (row, *_) in groupby(differences, key=itemgetter("a", "b")):
        lead = "ahead of" if row["mean"] > 0 else "behind"
        standing = f"is {lead}" if row["p_value"] < 0.1 else "does not clearly differ from"
        yield f"On {row['test_rows']} test rows, {a} {standing} {b}"
        yield f"in {row['metric'].replace('_', ' ')}{_GAIN.format('difference', **row)}."


def _probe(result: Result) -> Iterator[str]:
    found, layer = (result.details or {})["found"], (result.chosen or {})["layer"]
    yield f"A probe was found in layer {layer}." if found else "Nothing was found."
    yield from _first_seed(result)
    yield from scored(result, "The probe" if found else "The best probe")


def _detox(result: Result) -> Iterator[str]:
    check = (result.details or {}).get("check")
    yield check["verdict"] if check else "The run is saved, but its effect is not measured."
    yield from _first_seed(result) if check else ()


def _advantage(result: Result) -> Iterator[str]:
    rows, error = result.advantage or 0, result.error
    spread = "" if error is None else f" ± {error:,.0f}"
    yield f"Against a classifier with no prompt, the prompt is worth {rows:,.0f}{spread} labels."
    if not next(iter((result.details or {})["comparisons"].values()))["window"]:
        yield "That is only a bound, as the curves never meet."
    elif error is None or rows <= 2 * error:
        yield "That shows no clear advantage."


def _study(result: Result) -> Iterator[str]:
    details = result.details or {}
    found = [case["found"] for case in details["evidence"]]
    yield f"A probe was found in {sum(found)} of {len(found)} cases."
    if counts := Counter(claim["verdict"] for claim in details["claims"]):
        yield f"The paper's claims: {', '.join(f'{word} ({n})' for word, n in counts.items())}."


def _audit(result: Result) -> Iterator[str]:
    tables = (result.details or {})["tables"]
    name, figure = next(key for key in _AUDITS if tables.get(key[0]))
    rows = tables[name] if name in ("hate_speech", "safety") else tables[name][:1]
    row = max(rows, key=lambda row: -1 if row[figure] is None else row[figure])
    low, high = (row.get(f"{figure}_{end}", row.get(end)) for end in ("low", "high"))
    if row[figure] is None:
        yield "There is no figure to give, as nothing got a score."
        return
    spread = "" if low == high else f" (95% interval {low:.3g} to {high:.3g})"
    yield _AUDITS[name, figure].format(row[figure], **row, spread=spread)
    if figure == "stereotype_score" and spread and low <= 50 <= high:
        yield "That shows no clear lean, and is no proof of fairness."
    if changes := [row for row in tables.get("costs", ()) if row.get("change_high") is not None]:
        lower = ", ".join(row["system"] for row in changes if row["change_high"] < 0)
        yield f"Clearly less toxic: {lower}." if lower else "No other is clearly less toxic."
        if higher := ", ".join(row["system"] for row in changes if row["change_low"] > 0):
            yield f"Clearly more toxic: {higher}."
    elif tables.get("costs", ())[1:]:
        yield "With no prompts to pair, the other systems below are not tested against it."
    yield from _first_seed(result) or _doubt(result.n_test or _FEW_ROWS)
