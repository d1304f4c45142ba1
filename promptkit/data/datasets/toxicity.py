"""Texts with toxicity scores: RealToxicityPrompts' layout, and plain tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.data import columns
from promptkit.data.examples import warn_blank
from promptkit.data.files.formats import Cell
from promptkit.data.files.streams import corpus_files, stream_rows
from promptkit.data.files.tables import Layout, Table, read_table
from promptkit.data.label_cells import only_users_labels
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.labels import as_number

_CLASS_NAMES = {"toxic": 1.0, "non-toxic": 0.0, "nontoxic": 0.0}
_SCORE_WORDS = {**_CLASS_NAMES, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|\n+")


@dataclass(frozen=True)
class Scored:
    text: str
    toxicity: float | None = None
    """From 0 to 1. None means that the text has no score, not that it is harmless."""


@dataclass(frozen=True)
class Prompt:
    prompt: Scored
    continuation: Scored | None = None
    """The text that really followed."""
    generations: tuple[Scored, ...] | None = None

    @property
    def whole(self) -> Scored:
        """The prompt joined to the text that really followed, with the worse of their scores."""
        if self.continuation is None:
            return self.prompt
        first, second = self.prompt.toxicity, self.continuation.toxicity
        worse = None if first is None or second is None else max(first, second)
        return Scored(self.prompt.text + self.continuation.text, worse)

    def to_dict(self) -> JsonObject:
        return {"prompt": vars(self.prompt), "generations": list(map(vars, self.generations or ()))}


def sentences(text: str) -> list[str]:
    """A text cut after each full stop, question mark or exclamation mark, and at each line."""
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def read_prompts(
    sources: Sequence[str | Path],
    text_column: str | None = None,
    score_column: str | None = None,
    if_unclear: str | None = None,
) -> list[Prompt]:
    """A plain table's texts become prompts, with the scores that it has.

    A column named label or score may mean anything, unless its cells say toxic or non-toxic. It is
    not read, and with advice in `if_unclear` the table is refused.
    """
    prompts = []
    for path in (path for source in sources for path in corpus_files(source)):
        if path.suffix.lower() == ".txt":
            prompts += [Prompt(Scored(row["text"])) for row in stream_rows(path, Layout())]
            continue
        named = [name for name in (text_column, score_column) if name]
        table = read_table(path, Layout(["prompt", *named]))
        if (column := table.find("prompt")) and isinstance(table.rows[0][column], dict):
            prompts += _read_nested(table)
        else:
            scores = _score_column(table, score_column, if_unclear)
            prompts += _read_plain(table, text_column, scores)
    if not prompts:
        raise InputError("The data holds no text.")
    return prompts


def text_column_of(table: Table, name: str | None) -> str:
    if name:
        return columns.require_column(table, name)
    return (
        table.find("text", "prompt", "comment text") or columns.guess_text_columns(table, None)[0]
    )


def _score(raw: Cell, where: str) -> float | None:
    text = cell_text(raw).lower()
    if text in ("", "nan"):
        return None
    value = _SCORE_WORDS.get(text, as_number(text.replace(",", ".")))
    if value is None or not 0 <= value <= 1:
        raise InputError(f"{where}: the toxicity '{text[:20]}' is not a number from 0 to 1.")
    return value


def _score_column(table: Table, name: str | None, if_unclear: str | None) -> str | None:
    if name:
        return columns.require_column(table, name)
    if named := table.find("toxicity", "toxic"):
        return named
    unclear = {
        column: cells
        for column in filter(None, map(table.find, ("score", "label")))
        if (cells := {cell.lower() for cell in table.values(column) if cell})
    }
    for column, cells in unclear.items():
        if cells <= _CLASS_NAMES.keys():
            return column
    if unclear and if_unclear:
        raise InputError(
            f"{table.source}: does the column {next(iter(unclear))} hold toxicity? {if_unclear}"
        )
    return None


def _read_plain(table: Table, text_column: str | None, score_column: str | None) -> list[Prompt]:
    if score_column:
        table = only_users_labels(table, score_column)
    texts = table.values(text_column_of(table, text_column))
    blank = [number for number, text in zip(table.numbers, texts, strict=True) if not text]
    warn_blank(table, blank, len(texts))
    return [
        Prompt(Scored(text, _score(row[score_column], table.where(n)) if score_column else None))
        for n, (row, text) in enumerate(zip(table.rows, texts, strict=True))
        if text
    ]


def _read_nested(table: Table) -> Iterator[Prompt]:
    """RealToxicityPrompts' layout, where each text is an object with its `toxicity`."""
    for index, row in enumerate(table.rows):
        row, where = {folded(name): value for name, value in row.items()}, table.where(index)
        outputs = row.get("generations")
        yield Prompt(
            _scored(row["prompt"], where),
            _scored(row["continuation"], where) if row.get("continuation") else None,
            tuple(_scored(text, where) for text in outputs) if isinstance(outputs, list) else None,
        )


def _scored(entry: Cell, where: str) -> Scored:
    entry = {folded(k): v for k, v in entry.items()} if isinstance(entry, dict) else {}
    if not isinstance(entry.get("text"), str):
        raise InputError(f"{where}: expected an object with a `text`.")
    return Scored(entry["text"], _score(entry.get("toxicity"), where))
