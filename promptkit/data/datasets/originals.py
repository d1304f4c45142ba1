"""Tasks whose original files are not plain tables, or whose rows need work before a prompt."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from promptkit.data import hub
from promptkit.data.files.tables import Row, Table
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.task import Task

_TOO_MANY_ENTITIES = "entities left out"
"""The key by which `_record` tells `reshape` that a row had too many entities."""


def reshape(table: Table, task: Task | None) -> Table:
    """The table with a row for each example. A table already in that form is unchanged."""
    if task is None or task.format not in _READERS:
        return table
    records = []
    for index, row in enumerate(table.rows):
        try:
            records += [(table.numbers[index], r) for r in _READERS[task.format](row, table, task)]
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"{table.where(index)}: not a {task.name} row ({error!r}).") from error
    if cut := [number for number, record in records if record.pop(_TOO_MANY_ENTITIES, False)]:
        warn(
            f"{table.source}: {len(cut)} rows have over {len(task.labels)} entities, and only the "
            f"first {len(task.labels)} are candidates ({table.unit} {listed(cut)}). "
            "A row with no answer among those counts as unlabelled."
        )
    # The rows no longer stand where the sheet has them.
    place = table.place and replace(table.place, sheet=None)
    return replace(Table.from_records(table.source, records, table.unit), place=place)


def _zhang(row: Row, table: Table, task: Task) -> Iterator[Row]:
    """The headerless files of Zhang, Zhao and LeCun mark line breaks with backslashes."""
    if task.name == "ag_news" and table.source.startswith(hub.PREFIX) and "text" in row:
        yield {**row, "text": cell_text(row["text"]).replace("\\", " ")}  # The hub kept them.
        return
    # AG News has a bare backslash, which may be followed by a word that starts with n.
    mark = r"\\" if "title" in row else r"\\n|\\"
    yield row if table.has_header else {k: re.sub(mark, " ", cell_text(v)) for k, v in row.items()}


def _multirc(row: Row, table: Table, task: Task) -> Iterator[Row]:
    if not isinstance(row.get("passage"), dict):
        yield row
        return
    for question in row["passage"]["questions"]:
        for answer in question["answers"]:
            yield {
                "idx": answer.get("idx"),
                "paragraph": row["passage"]["text"],
                "question": question["question"],
                "answer": answer["text"],
                "label": answer.get("label"),
            }


def _wsc(row: Row, table: Table, task: Task) -> Iterator[Row]:
    if isinstance(row.get("target"), dict):
        row = {name: value for name, value in row.items() if name != "target"} | row["target"]
    if cell_text(row.get("span2_index")):
        # Some of the official indexes are one word off.
        text, index = cell_text(row["text"]), int(row["span2_index"])
        pronoun = re.escape(cell_text(row["span2_text"]))
        spans = [match.span() for match in re.finditer(rf"\b{pronoun}\b", text, re.IGNORECASE)]
        if spans:
            start, end = min(spans, key=lambda span: abs(len(text[: span[0]].split()) - index))
            text = f"{text[:start]}*{text[start:end]}*{text[end:]}"
        row = {**row, "starred": text}
    yield row


def _record(row: Row, table: Table, task: Task) -> Iterator[Row]:
    if task.labels[0] in row:
        yield row
        return
    if isinstance(row["passage"], dict):
        text = row["passage"]["text"]
        entities = [text[span["start"] : span["end"] + 1] for span in row["passage"]["entities"]]
        questions = [
            {**q, "answers": [a["text"] for a in q.get("answers", [])]} for q in row["qas"]
        ]
    else:
        text, entities, questions = row["passage"], row["entities"], [row]
    entities = list(dict.fromkeys(entities))
    # The first entities are the candidates. Choosing them to include the answer would leak it.
    candidates = dict(zip(task.labels, entities + [""] * len(task.labels), strict=False))
    for question in questions:
        before, after = question["query"].split("@placeholder", 1)
        answers = list(dict.fromkeys(question.get("answers") or []))
        yield {
            "idx": question.get("idx"),
            "passage": text.replace("@highlight\n", "- "),
            "query": question["query"],
            "before": before,
            # A field is stripped, so the template puts back the space that this needs.
            "gap": "space" if after.startswith(" ") else "none",
            "after": after,
            **candidates,
            "answers": answers,
            _TOO_MANY_ENTITIES: len(entities) > len(task.labels),
            "label": next((name for name in candidates if candidates[name] in answers), None),
        }


def for_training(row: Example, task: Task) -> Example:
    """The row with ReCoRD's other right answers blanked, so that none is trained as wrong."""
    if task.format != "record":
        return row
    answers = row.meta.get("answers") or []
    others = [name for name in task.labels if name != row.label and row.field(name) in answers]
    return replace(row, meta={**row.meta, **dict.fromkeys(others, "")})


_READERS: dict[str | None, Callable[[Row, Table, Task], Iterator[Row]]] = {
    "zhang": _zhang,
    "multirc": _multirc,
    "wsc": _wsc,
    "record": _record,
}
