"""Examples from what a Python caller holds: strings, tuples, dicts, a DataFrame or a Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from promptkit.data.columns import guess_text_columns
from promptkit.data.files.formats import Cell, Row
from promptkit.data.files.tables import Table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import POSITIONAL_FIELDS, Example, MissingField, cell_text, folded
from promptkit.prompts.labels import LabelSet

InputRow = str | Example | Row | Sequence[Cell]
"""One row from a Python caller: a text, several texts, or cells by column name."""

_ONE_LABEL = "Several labels a row are not supported here: give each row one, or use promptkit.fit."


def _is_blank(value: Cell) -> bool:
    # NaN is unequal to itself; pandas's NA refuses to be a bool, so it is known by name.
    return type(value).__name__ == "NAType" or value != value or not cell_text(value)


def has_text(row: Example) -> bool:
    try:
        return bool(row.text)
    except MissingField:  # The template may not need that column, and says so if it does.
        return True


def as_rows(inputs: Any) -> list[InputRow]:
    if isinstance(inputs, str):
        raise InputError("Give a list of texts, even for one: ['the text'].")
    if hasattr(inputs, "itertuples"):
        return inputs.to_dict("records")
    if isinstance(inputs, Mapping):
        return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
    return list(inputs)


def default_fields(rows: Sequence[InputRow], prompt_fields: Sequence[str]) -> tuple[str, ...]:
    """The text columns of these rows, given the fields that the prompts name."""
    if not rows:
        raise InputError("There are no rows.")
    first = rows[0]
    if isinstance(first, Example):
        return first.text_columns
    if isinstance(first, Mapping):
        if prompt_fields and set(prompt_fields).isdisjoint(POSITIONAL_FIELDS):
            return tuple(prompt_fields)
        if "text_a" in first:
            return tuple(name for name in POSITIONAL_FIELDS if name in first)
        table = Table.from_records("the rows", enumerate(map(_cells, rows), 1))
        return guess_text_columns(table, table.find("label"))
    if prompt_fields:
        are_positional = set(prompt_fields) <= set(POSITIONAL_FIELDS)
        return tuple(sorted(prompt_fields) if are_positional else prompt_fields)
    width = len(_texts(first))
    return ("text",) if width == 1 else tuple(f"text{n + 1}" for n in range(width))


def as_examples(rows: Sequence[InputRow], fields: tuple[str, ...]) -> list[Example]:
    examples = []
    for index, row in enumerate(rows):
        if isinstance(row, Example):
            examples.append(replace(row.unlabelled(), place=index + 1))
            continue
        if isinstance(row, Mapping):
            meta = {name: value for name, value in _cells(row).items() if folded(name) != "label"}
        elif len(texts := _texts(row)) == len(fields):
            meta = _cells(dict(zip(fields, texts, strict=True)))
        else:
            raise InputError(
                f"Row {index} has {len(texts)} text(s), but {len(fields)} are needed "
                f"({listed(fields)}). Give each row as a tuple or a dict."
            )
        examples.append(Example(meta, _resolve_fields(fields, meta), place=index + 1))
    return examples


def with_label_column(rows: Sequence[InputRow], column: str) -> list[InputRow]:
    """The rows with this column renamed to `label`, so that it is not read as text."""
    dicts = [row for row in rows if isinstance(row, Mapping) and column in row]
    if len(dicts) < len(rows):
        raise InputError(f"The rows have no column '{column}' to take the labels from.")
    return [{k: v for k, v in row.items() if k != column} | {"label": row[column]} for row in dicts]


def from_matrix(labels: Any) -> tuple[list[Cell], list[Cell]] | None:
    """The columns' names and each row's list of them, if `labels` is a matrix of 0 and 1."""
    dense = labels.toarray() if hasattr(labels, "toarray") else labels
    try:
        marks = np.array(dense.tolist() if hasattr(dense, "tolist") else dense, dtype=float)
    except (TypeError, ValueError):
        return None
    if marks.ndim != 2 or marks.shape[1] < 2 or not np.isin(np.nan_to_num(marks), (0, 1)).all():
        return None
    names = list(getattr(labels, "columns", range(marks.shape[1])))
    return names, [None if np.isnan(row).all() else [*compress(names, row == 1)] for row in marks]


def have_labels(rows: Sequence[InputRow]) -> bool:
    return all(isinstance(row, Mapping) and "label" in row for row in rows)


def as_labels(
    rows: Sequence[InputRow], labels: Any, several: bool = False, always: bool = False
) -> list[Any]:
    """One label or None for each row. With no labels given, each row's `label`.

    If `several` are allowed and any row has them, or `always`, each labelled row gets a list.
    """
    if labels is None:
        if not have_labels(rows):
            raise InputError("Give the labels, or rows that have a `label` column.")
        labels = [row["label"] for row in rows if isinstance(row, Mapping)]
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] != 1:
        advice = "Mark each label's rows with 1, and the others with 0." if several else _ONE_LABEL
        raise InputError(f"The labels are a matrix with {shape[1]} columns. {advice}")
    values = list(map(_label_list, labels.to_numpy() if hasattr(labels, "itertuples") else labels))
    if len(values) != len(rows):
        raise InputError(f"There are {len(rows)} rows but {len(values)} labels.")
    for index, names in enumerate(values):
        if always or (names and names[1:]):
            if several:
                return values
            raise InputError(f"Row {index} has a list of {len(names or ())} labels. {_ONE_LABEL}")
    return [names[0] if names else None for names in values]


def callers_spelling(labels: LabelSet, values: Sequence[Any]) -> list[Any]:
    """Each label as the caller wrote it, so that a caller who gives ids gets ids back."""
    spelling = {labels.find(value): value for value in reversed(values) if value is not None}
    if not all(isinstance(spelling[name], int) for name in labels.names if name in spelling):
        return [spelling.get(name, name) for name in labels.names]
    # A class with no training row still needs an integer.
    return [
        spelling.get(name, int(name) if name.lstrip("-").isdigit() else index)
        for index, name in enumerate(labels.names)
    ]


def _label_list(label: Any) -> list[Cell] | None:
    """A row's labels as a list, or None if it is blank."""
    label = label.tolist() if hasattr(label, "tolist") else label
    if not isinstance(label, list | tuple | set | frozenset):
        return None if _is_blank(label) else [label]
    return [name for entry in label for name in _label_list(entry) or ()]


def _resolve_fields(fields: tuple[str, ...], meta: Row) -> tuple[str, ...]:
    """The fields, with `text_a` and `text_b` replaced by the row's names for its texts."""
    if fields[0] in meta or not set(fields) <= set(POSITIONAL_FIELDS):
        return fields
    return default_fields([meta], ())


def _texts(row: Any) -> list[Cell]:
    return [row] if isinstance(row, str) or not hasattr(row, "__len__") else list(row)


def _cells(row: Any) -> Row:
    return {
        str(name): value if hasattr(value, "__len__") or not _is_blank(value) else None
        for name, value in row.items()
    }
