"""Results as text for a person."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice

from promptkit.json_types import JsonObject, JsonValue
from promptkit.lazy import Replay
from promptkit.prompts.chat import as_text
from promptkit.report import tables
from promptkit.runs.frames import row_counts
from promptkit.runs.results import Result
from promptkit.texts import as_line

_ROWS_SHOWN, _PREDICTIONS_SHOWN, _CHARACTERS_SHOWN = 5, 20, 300
_NARROWEST_CUT = 24
"""No cell is cut to less than this, which a figure with its interval fits in."""


def page(verdict: Iterable[str], next_step: str, *details: Iterable[str]) -> Iterator[str]:
    """A command's text. All is wrapped but the next command, which must stay one line to paste."""
    wrapper = textwrap.TextWrapper(_width(), break_long_words=False, break_on_hyphens=False)
    yield wrapper.fill(as_line(" ".join(verdict), "terminal"))
    yield from filter(None, [next_step])
    wrapper.subsequent_indent = "    "
    for number, line in enumerate(chain(*details)):
        yield "\n" * (number == 0) + (line if len(line) <= wrapper.width else wrapper.fill(line))


def _width() -> int:
    return shutil.get_terminal_size(fallback=(100, 24)).columns


def table(header: Sequence[str], rows: Iterable[Sequence[JsonValue]]) -> Iterator[str]:
    """Lines of aligned columns. `rows` is read twice, so it may not be an iterator."""
    cells = Replay(lambda: chain([header], ([_cell(value) for value in row] for row in rows)))
    widths = [0] * len(header)
    for row in cells:
        widths = list(map(max, widths, map(len, row)))
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def brief(rows: Sequence[JsonObject]) -> Iterator[str]:
    """A table that fits the terminal: long texts are cut, and then the last columns left out."""
    names, room = [key.replace("_", " ") for key in rows[0]], _width() + 2
    cells = [names, *([_entry(*entry) for entry in row.items()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    limit = room
    while limit > _NARROWEST_CUT and sum(min(width, limit) + 2 for width in widths) > room:
        limit -= 1
    shown = sum(end <= room for end in accumulate(min(width, limit) + 2 for width in widths))
    header, *body = ([_cut(cell, limit) for cell in row[:shown]] for row in cells)
    yield from table(header, body)
    if names[shown:]:
        yield f"More in --json: {', '.join(names[shown:])}."


def _cut(text: str, limit: int = _CHARACTERS_SHOWN) -> str:
    """The text without its middle, since prompts often differ only at one end."""
    kept = limit - len("...")
    return text if len(text) <= limit else f"{text[: kept - kept // 3]}...{text[-(kept // 3) :]}"


def summary(result: Result) -> Iterator[str]:
    for key, value in (result.chosen or {}).items():
        yield f"{key.replace('_', ' ').capitalize()}: {_cut(_entry(key, value))}"
    yield f"Labels used: {result.labels_used}"
    counts = "".join(f", {count} {what}" for what, count in row_counts(result).items())
    if counts and not result.metrics:
        yield f"Test rows: {result.n_test}{counts}"
    if result.metrics:
        over = f", mean and s.d. of {len(result.seeds)} seeds" if result.seeds else ""
        yield f"On {result.n_test} test rows{counts}{over}:"
        for name, value in result.metrics.items():
            spread = f" ± {result.metrics_sd[name]:.4f}" if result.metrics_sd else ""
            yield f"  {name} {value:.4f}{spread}"
    if result.run:
        yield f"Run folder: {result.run}"


def controls(result: Result) -> Iterator[str]:
    if result.controls:
        yield "Controls, accuracy on the same rows:"
        for name, accuracy in result.controls.items():
            labels = (result.details or {})["control_labels_used"].get(name)
            yield f"  {name} {accuracy:.4f}" + (f" ({labels} labels)" if labels else "")


def ranking(result: Result) -> Iterator[str]:
    candidates, details, chosen = result.candidates or [], result.details or {}, result.chosen or {}
    members = tables.winner(result)
    yield f"The winner is a blend of {len(members)} prompts:" if members[1:] else "The winner:"
    for member in members:
        share = f"{member['share']:.0%} " if members[1:] else ""
        words = _cut(_entry("label_words", member["label_words"]), 2 * _NARROWEST_CUT)
        yield f"  {share}{_cut(_cell(member['template']))}  [{words}]"
    yield from (f"  {k}: {_cut(_cell(chosen[k]))}" for k in ("system", "training") if k in chosen)
    if details.get("comparison", [])[1:]:
        yield from ("", *brief(details["comparison"]))
    if candidates[1:]:
        best = tables.by_loss(candidates)[0][:_ROWS_SHOWN]
        given = [pvp for pvp in candidates if pvp["source"] == "given"][:1]
        shown = best + [pvp for pvp in given if pvp not in best]
        yield from ("", *brief(tables.of_candidates(shown)))
        yield "A lower loss is better, but optimistic: the choice has seen these labels."
        if candidates[0]["loss"] > candidates[1]["loss"] or members[1:]:
            yield "The winner is not chosen by that loss alone."
    yield ""
    if hindsight := details.get("hindsight"):
        scores = (f"{key} {hindsight[key]:.4f}" for key in ("worst", "mean", "best", "regret"))
        yield f"In hindsight, from the test labels ({hindsight['metric']}): {', '.join(scores)}"
    yield from summary(replace(result, chosen=None))
    yield f"All {len(candidates)} candidates, for --pvps: {details['pvps_file']}"


def fitted(result: Result) -> Iterator[str]:
    if estimate := result.estimate:
        if "micro_f1" in estimate:
            yield "Expected micro-F1: {micro_f1:.2f}; macro-F1: {macro_f1:.2f}".format(**estimate)
            yield "A row counts as accurate only if all its labels are right."
        yield f"Expected accuracy: {estimate['accuracy']:.2f}"
        for share, accuracy in estimate["if_checked"].items():
            yield f"  {accuracy:.2f} if the least sure {float(share):.0%} are checked by hand"
        recalls = sorted(estimate["recall"].items(), key=lambda pair: pair[1])[:_ROWS_SHOWN]
        yield "Lowest recall: " + ", ".join(f"{_cell(name)} {share:.2f}" for name, share in recalls)
    if (unlike := (result.details or {}).get("blank_rows", {}).get("unlike")) is not None:
        yield f"Blank rows unlike anything labelled, which the estimate leaves out: {unlike:.0%}"
    if suspects := result.suspects:
        yield f"Labels that look wrong: {len(suspects)}. The likeliest:"
        yield from brief(suspects[:_ROWS_SHOWN])
    yield from summary(replace(result, chosen=None))


def answers(result: Result, limit: int | None = _PREDICTIONS_SHOWN) -> Iterator[str]:
    predictions = result.predictions or []
    if predictions and "answer" in predictions[0]:
        cells = [[p["id"], p["confidence"], as_text(p["answer"])] for p in predictions]
        yield from table(["id", "confidence", "answer"], cells)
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
    for rows in tables.of_audit(details).values():
        yield from (*brief(tables.figures_first(rows)), "")
    if texts := result.predictions:
        yield from (*table(list(texts[0]), [list(row.values()) for row in texts]), "")
    for name in ("variant", "scorer", "samples", "prompts"):
        if name in details:
            yield f"{name.capitalize()}: {_cell(details[name])}"
    yield f"Intervals are 95%. {details['caveat']}"
    yield from summary(result) if result.seeds else [f"Run folder: {result.run}"]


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
    if key == "label_words" and isinstance(value, dict):
        value = ",".join(f"{label}={'|'.join(words)}" for label, words in value.items())
    return _cell(value)


def _cell(value: JsonValue) -> str:
    """A value laid out for a terminal's table, with decimals that line up."""
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')} {_entry(key, v)}" for key, v in value.items())
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) >= 0.001 or value == 0 else f"{value:g}"
    if isinstance(value, list):
        return "; ".join(map(_cell, value))
    return as_line(value, "terminal")
