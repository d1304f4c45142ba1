"""The JSON that annotation tools export, as plain records with a `label`."""

from collections.abc import Callable
from itertools import islice

from promptkit.data.files.formats import Cell, Records, Row, labels_as_cell
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.lazy import Replay
from promptkit.prompts.example import cell_text, folded

Converter = Callable[[Row], tuple[Row, bool]]
"""Turns a tool's record into a plain one, and says whether a label was dropped from it."""

_SAMPLE_SIZE = 100


def plain_records(source: str, records: Records, unit: str) -> Records:
    """Records of Prodigy, spaCy or Label Studio are converted. Any others stay as they are."""
    sample = [_by_folded_name(record) for _, record in islice(records, _SAMPLE_SIZE) if record]
    tools = [name for name in _TOOLS if sum(map(_TOOLS[name][0], sample)) > len(sample) / 2]
    if not tools:
        return records
    _, convert, reason = _TOOLS[tools[0]]
    try:
        dropped = [number for number, record in records if convert(record)[1]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{source} is not all in {tools[0]}'s layout: {error!r}.") from error
    if dropped:
        warn(
            f"{source}: {len(dropped)} rows count as unlabelled, since {reason} "
            f"({unit} {listed(dropped)})."
        )
    return Replay(lambda: ((number, convert(record)[0]) for number, record in records))


def _by_folded_name(record: Row) -> Row:
    return {folded(name): value for name, value in record.items()}


def _with_label(record: Row, label: Cell) -> Row:
    return record | {next((name for name in record if folded(name) == "label"), "label"): label}


def _verdict(fields: Row) -> str:
    return folded(cell_text(fields.get("answer")))


def _is_prodigy(fields: Row) -> bool:
    judged = _verdict(fields) in ("accept", "reject", "ignore")
    # In a file of our predictions the verdicts are already applied, and may have been overruled.
    return judged and ("label" in fields or "accept" in fields) and "label source" not in fields


def _from_prodigy(record: Row) -> tuple[Row, bool]:
    fields = _by_folded_name(record)
    if _verdict(fields) not in ("accept", ""):
        return _with_label(record, None), True
    if "label" in fields or not record:
        return record, False
    return _with_label(record, labels_as_cell(fields.get("accept") or [])), False


def _is_spacy(fields: Row) -> bool:
    return "label" not in fields and isinstance(fields.get("cats"), dict)


def _from_spacy(record: Row) -> tuple[Row, bool]:
    scores = _by_folded_name(record).get("cats") or {}
    chosen = [name for name, score in scores.items() if (score or 0) > 0.5]
    return _with_label(record, labels_as_cell(chosen)), bool(scores) and not chosen


def _is_label_studio(fields: Row) -> bool:
    return isinstance(fields.get("data"), dict) and isinstance(fields.get("annotations"), list)


def _from_label_studio(record: Row) -> tuple[Row, bool]:
    fields = _by_folded_name(record)
    results = [entry["result"] for entry in fields["annotations"] if not entry.get("was_cancelled")]
    answers = {
        tuple(sorted(choice for part in result for choice in part["value"].get("choices", ())))
        for result in results
    } - {()}
    plain = {"id": fields.get("id"), **fields["data"]}
    if not answers:
        return _with_label(plain, _by_folded_name(plain).get("label")), False
    agreed = list(next(iter(answers))) if len(answers) == 1 else []
    return _with_label(plain, labels_as_cell(agreed)), not agreed


_TOOLS: dict[str, tuple[Callable[[Row], bool], Converter, str]] = {
    "Prodigy": (_is_prodigy, _from_prodigy, "their `answer` is not accept"),
    "spaCy": (_is_spacy, _from_spacy, "none of their `cats` is over 0.5"),
    "Label Studio": (_is_label_studio, _from_label_studio, "their annotators disagree"),
}
"""For each tool: a test for its records, their converter, and why that may drop a label."""
