"""Results as text for a person."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from promptkit.json_types import JsonObject, JsonValue
from promptkit.lazy import Replay
from promptkit.prompts.chat import as_text
from promptkit.runs.frames import row_counts
from promptkit.runs.results import Result
from promptkit.texts import as_line

_CANDIDATES_SHOWN = 15
_BASELINES_SHOWN = 8
_EXPECTED = "Expected accuracy: {accuracy:.2f} (90% interval {low:.2f} to {high:.2f})"
_PREDICTIONS_SHOWN, _SUSPECTS_SHOWN, _TEXT_SHOWN = 20, 5, 70


def table(header: Sequence[str], rows: Iterable[Sequence[JsonValue]]) -> Iterator[str]:
    """Lines of aligned columns. `rows` is read twice, so it may not be an iterator."""
    cells = Replay(lambda: chain([header], ([_cell(value) for value in row] for row in rows)))
    widths = [0] * len(header)
    for row in cells:
        widths = list(map(max, widths, map(len, row)))
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def records(rows: Sequence[JsonObject]) -> Iterator[str]:
    return table([key.replace("_", " ") for key in rows[0]], [list(row.values()) for row in rows])


def verbalizer(label_words: dict[str, list[str]]) -> str:
    return ",".join(f"{label}={'|'.join(words)}" for label, words in label_words.items())


def summary(result: Result, scored_model: str = "") -> Iterator[str]:
    if result.chosen:
        hidden = ("source", "loss", "ranked_by", "rows") if result.candidates else ()
        for key, value in result.chosen.items():
            if key not in hidden:
                yield f"{key.replace('_', ' ').capitalize()}: {_entry(key, value)}"
    yield f"Labels used: {result.labels_used}"
    counts = "".join(f", {count} {what}" for what, count in row_counts(result).items())
    if counts and not result.metrics:
        yield f"Test rows: {result.n_test}{counts}"
    if result.metrics:
        over = f", mean and s.d. of {len(result.seeds)} seeds" if result.seeds else ""
        yield f"On {result.n_test} test rows{counts}{scored_model}{over}:"
        for name, value in result.metrics.items():
            spread = f" ± {result.metrics_sd[name]:.4f}" if result.metrics_sd else ""
            yield f"  {name} {value:.4f}{spread}"
    if result.run:
        yield f"Run folder: {result.run}"


def ranking(result: Result) -> Iterator[str]:
    candidates, details = result.candidates or [], result.details or {}
    columns = ["loss", "ranked_by", "rows"] + [
        key
        for key in ("source", "template", "system", "label_words", "training")
        if len({str(candidate.get(key)) for candidate in candidates}) > 1
    ]
    # The first PVPs that the user gave are shown whatever their rank, for comparison.
    baselines = [pvp for pvp in candidates if pvp["source"] == "given"][:_BASELINES_SHOWN]
    rows: list[list[JsonValue]] = [
        [rank, *(_entry(key, candidate.get(key)) for key in columns)]
        for rank, candidate in enumerate(candidates, 1)
        if rank <= _CANDIDATES_SHOWN or candidate in baselines
    ]
    yield from table(["rank", *(name.replace("_", " ") for name in columns)], rows)
    yield ""
    yield "The winner's loss is optimistic: the choice has seen all these labels."
    if details.get("blend", [])[1:]:
        yield "The saved model is a blend:"
        yield from (f"  {pvp['share']:.0%} {_cell(pvp['template'])}" for pvp in details["blend"])
    if details.get("comparison", [])[1:]:
        yield from ("", *records(details["comparison"]), "")
    if result.estimate:
        yield _EXPECTED.format(**result.estimate)
    hindsight = details.get("hindsight")
    yield from summary(result, ", the winner" if hindsight else ", the winner with no training")
    if hindsight:
        scores = (f"{key} {hindsight[key]:.4f}" for key in ("worst", "mean", "best", "regret"))
        yield f"In hindsight, from the test labels ({hindsight['metric']}): {', '.join(scores)}"
    yield f"All {len(candidates)} candidates, for --pvps: {details['pvps_file']}"


def fitted(result: Result) -> Iterator[str]:
    # With no masked model there is no prompt to show.
    chosen = {k: v for k, v in (result.chosen or {}).items() if v and v != "not used"}
    yield from summary(replace(result, chosen=chosen))
    if estimate := result.estimate:
        if "micro_f1" in estimate:
            yield "Expected micro-F1: {micro_f1:.2f}; macro-F1: {macro_f1:.2f}".format(**estimate)
            yield "A row counts as accurate only if all its labels are right."
        yield _EXPECTED.format(**estimate)
        for share, accuracy in estimate["if_checked"].items():
            yield f"  {accuracy:.2f} if the least sure {float(share):.0%} are checked by hand"
        recalls = list(estimate["recall"].items())
        if len(recalls) > _PREDICTIONS_SHOWN:
            yield f"The {_PREDICTIONS_SHOWN} classes with the lowest recall:"
            recalls = sorted(recalls, key=lambda pair: pair[1])[:_PREDICTIONS_SHOWN]
        yield from table(["class", "recall"], [[name, f"{recall:.2f}"] for name, recall in recalls])
    else:
        yield "No row has a class, so this is a zero-shot classifier, and there is no estimate."
    if (unlike := (result.details or {}).get("blank_rows", {}).get("unlike")) is not None:
        yield f"Blank rows unlike anything labelled, which the estimate leaves out: {unlike:.0%}"
    if suspects := result.suspects:
        yield f"Labels that look wrong: {len(suspects)}. The likeliest:"
        yield from _with_short_texts(suspects[:_SUSPECTS_SHOWN])
    yield f"To fill the blanks: promptkit predict {result.run} --data FILE --output filled.xlsx"


def exported(result: Result) -> Iterator[str]:
    details = result.details or {}
    yield f"Agreement with the original, on {details['checked_rows']} rows: {result.agreement:.3f}"
    yield from records([{k: as_line(v) for k, v in row.items()} for row in details["graphs"]])
    yield f"Wrote {details['folder']}. Its README.md shows how to run it."


def suggestions(result: Result, output: str | None) -> Iterator[str]:
    if output:
        yield f"Wrote {output}. Label the {len(result.rows or ())} rows marked in to_label."
    else:
        yield from _with_short_texts(result.rows or [])


def _with_short_texts(rows: Sequence[JsonObject]) -> Iterator[str]:
    return records([{**row, "text": row["text"][:_TEXT_SHOWN]} for row in rows])


def answers(result: Result, output: str | None, show_all: bool = False) -> Iterator[str]:
    predictions, limit = result.predictions or [], None if show_all else _PREDICTIONS_SHOWN
    if output:
        yield f"Wrote {len(predictions)} rows to {output}"
    elif predictions and "answer" in predictions[0]:
        cells = [[p["id"], as_text(p["answer"]), p["confidence"]] for p in predictions]
        yield from table(["id", "answer", "confidence"], cells)
    elif predictions:
        rows = Replay(
            lambda: (
                [p["id"], p["label"], max(p["probabilities"].values(), default=None)]
                for p in islice(predictions, limit)
            )
        )
        yield from table(["id", "label", "confidence"], rows)
        if limit and limit < len(predictions):
            yield f"... and {len(predictions) - limit} more. Use --output or --json for all."


def audit(result: Result) -> Iterator[str]:
    details = result.details or {}
    for name in ("variant", "scorer", "samples", "prompts"):
        if name in details:
            yield f"{name.capitalize()}: {_cell(details[name])}"
    for name, rows in details["tables"].items():
        if name != "curve" and (name != "buckets" or len(details["tables"]["costs"]) == 1):
            yield ""
            yield from records([_with_intervals(row) for row in rows])
    yield ""
    if result.predictions:
        yield from (*records(result.predictions), "")
    yield f"Intervals are 95%. {details['caveat']}"
    if result.seeds:
        yield "The tables are the first seed's."
        yield from summary(result)
    else:
        yield f"Run folder: {result.run}"


def _with_intervals(row: JsonObject) -> JsonObject:
    """The row with each pair of `low` and `high` columns joined to the column before them."""
    cells: JsonObject = {}
    for key, value in row.items():
        if isinstance(value, float):
            value = f"{value:.2f}" if abs(value) > 1 else f"{value:.3f}"
        end = key.rpartition("_")[2]
        if end not in ("low", "high"):
            cells[key] = value
        elif value is not None:
            cells[next(reversed(cells))] += f" [{value}, " if end == "low" else f"{value}]"
    return cells


def previews(result: Result) -> Iterator[str]:
    for number, pvp in enumerate((result.details or {})["pvps"]):
        name = f" ({pvp['name']})" if "name" in pvp else ""
        yield f"PVP {number}{name}: {_cell(pvp['template'])}"
        last_words = None
        for row in pvp["rows"]:
            if row.get("skipped"):
                yield "  (this row is skipped)"
                continue
            if row["word_tokens"] != last_words:
                last_words = row["word_tokens"]
                for label, words in last_words.items():
                    yield f"  {label} = {' | '.join(' '.join(tokens) for tokens in words)}"
            yield f"  [{row['label'] or 'no label'}] {_cell(row['text'])}"
            yield f"      {_cell(' '.join(row['tokens']))}"
            if "statement" in row:
                statement = enumerate(row["statement"])
                marked = [f">>{token}<<" if n in row["read"] else token for n, token in statement]
                yield f"      CCS reads: {_cell(' '.join(marked))}"
        yield ""


def _entry(key: str, value: JsonValue) -> str:
    return _cell(verbalizer(value) if key == "label_words" and isinstance(value, dict) else value)


def _cell(value: JsonValue) -> str:
    """A value laid out for a terminal's table, with decimals that line up."""
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')} {_entry(key, v)}" for key, v in value.items())
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) >= 0.001 or value == 0 else f"{value:g}"
    if isinstance(value, list):
        return "; ".join(map(_cell, value))
    return as_line(value, "terminal")
