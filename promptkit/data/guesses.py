"""Telling our guesses from the user's labels, in a table that `--output` wrote."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from promptkit.data.files.tables import Table
from promptkit.prompts.example import folded
from promptkit.prompts.labels import LabelSet, as_number, label_key, label_text

PREDICTION, SOURCE = "predicted_label", "label_source"
CONFIDENCE, SECOND_CHOICE, CHECK = "confidence", "second_choice", "check"
SIMILAR_ID, SIMILAR_TEXT = "similar_id", "similar_text"
TO_LABEL, TYPICAL, UNSURE, UNLIKE = "to_label", "typical", "unsure", "unlike any labelled row"
"""The column that `suggest` adds, and the reasons that it gives there."""
GIVEN, PREDICTED = "given", "predicted"
"""The values of the `label_source` column."""
CLASH_SUFFIX = "_new"
"""Added to a column's name for as long as the user has a column of that name."""


def added_columns(table: Table) -> list[str]:
    """The columns that we added to the user's own. Empty if we did not write this table."""
    sources = _source_columns(table)
    marks = sources or _named(table, SECOND_CHOICE)
    ours = {*sources, *filter(None, (_prediction_beside(table, name) for name in marks))}
    reasons = {"", TYPICAL, UNSURE, UNLIKE}
    suggested = [c for c in _named(table, TO_LABEL) if reasons.issuperset(table.values(c))]
    if not ours:
        return suggested
    # Ours were put after the user's, so a `confidence` further left is theirs.
    later = table.columns[min(map(table.columns.index, ours)) :]
    for name in (CONFIDENCE, SECOND_CHOICE, CHECK, SIMILAR_ID, SIMILAR_TEXT):
        ours.update(column for column in _named(table, name) if column in later)
    between = later[: max((n for n, column in enumerate(later) if column in ours), default=0)]
    ours.update(column for column in between if column.lower().startswith("p_"))
    return [column for column in table.columns if column in ours or column in suggested]


def added_column(table: Table, name: str) -> str | None:
    """Our column of this name, which may have been suffixed."""
    added = added_columns(table)
    return next((column for column in reversed(_named(table, name)) if column in added), None)


def sort_filled_rows(
    table: Table, column: str, labels: LabelSet | None = None
) -> tuple[set[int], set[int]]:
    """The rows that still hold our guess, and those where the user has typed over it.

    A row whose `label_source` is `given` is in neither.
    """
    guessed: set[int] = set()
    unconfirmed: set[int] = set()
    cells = [label_text(row[column]) for row in table.rows]
    # Release 0.1.0 added another set of columns each time that it read its own output.
    for source in _source_columns(table):
        marks = table.values(source)
        own = [n for n, mark in enumerate(marks) if cells[n] and folded(mark) != GIVEN]
        unconfirmed.update(own)
        prediction = _prediction_beside(table, source)
        if prediction is None:  # With the predictions deleted, no correction can be seen.
            guessed.update(n for n in own if folded(marks[n]) == PREDICTED)
        else:
            guessed.update(_unchanged(table, cells, table.values(prediction), own, labels))
    return guessed, unconfirmed - guessed


def picked_as_hard(table: Table) -> set[int]:
    """The rows that the user was led to label because a model was unsure of them."""
    hard: set[int] = set()
    if column := added_column(table, TO_LABEL):
        hard.update(n for n, why in enumerate(table.values(column)) if why in (UNSURE, UNLIKE))
    if column := added_column(table, CHECK):
        hard.update(n for n, mark in enumerate(table.values(column)) if mark)
    return hard


def written_labels(table: Table) -> LabelSet:
    """The classes of the model that wrote the table, in the order of their ids."""
    names = (column[2:] for column in added_columns(table) if column.lower().startswith("p_"))
    return LabelSet(tuple(dict.fromkeys(name.removesuffix(CLASH_SUFFIX) for name in names)))


def _unchanged(
    table: Table, cells: list[str], guesses: list[str], rows: list[int], labels: LabelSet | None
) -> Iterator[int]:
    """Those of the `rows` whose cell is still our guess, by name, by id or by a task's alias."""
    written, given = written_labels(table), {cells[n] for n in set(range(len(cells))) - set(rows)}
    aliased = written.names and not any(map(written.find, given))
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for n in rows:
        spellings[guesses[n]][cells[n]] += 1
    for n in rows:
        cell, guess = cells[n], guesses[n]
        name = written.find(cell) or (labels and labels.find(cell)) or cell
        if _same(cell, guess) or _same(name, guess):
            yield n
        elif aliased and cell in given and not written.find(name):
            # An alias of a task that is not at hand shows as the usual cell beside its guess.
            yield from [n] if cell == spellings[guess].most_common(1)[0][0] else []


def _same(label: str, guess: str) -> bool:
    first, second = (as_number(text.replace(",", ".")) for text in (label, guess))
    if first is not None and second is not None and not second.is_integer():
        return math.isclose(first, second, rel_tol=1e-6)  # A spreadsheet rounds when it saves.
    return label_key(label) == label_key(label_text(guess))


def _named(table: Table, name: str) -> list[str]:
    pattern = re.compile(f"{folded(name)}( {folded(CLASH_SUFFIX)})*")
    return [column for column in table.columns if pattern.fullmatch(folded(column))]


def _source_columns(table: Table) -> list[str]:
    return [
        column
        for column in _named(table, SOURCE)
        if not {GIVEN, PREDICTED}.isdisjoint(map(folded, table.values(column)))
    ]


def _prediction_beside(table: Table, column: str) -> str | None:
    """The nearest column of predictions to the left, or else any."""
    named, place = _named(table, PREDICTION), table.columns.index
    return next(reversed([name for name in named if place(name) < place(column)] or named), None)
