"""Examples from what a Python caller holds: strings, tuples, dicts, a DataFrame or a Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from promptkit.data.columns import guess_text_columns
from promptkit.data.files.tables import Table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import POSITIONAL_FIELDS, Example, MissingField, cell_text, folded
from promptkit.prompts.labels import LabelSet

_ONE_LABEL = "Several labels a row are not supported here: give each row one, or use promptkit.fit."


def is_blank(value: Any) -> bool:
    # NaN is unequal to itself; pandas's NA refuses to be a bool, so it is known by name.
    return type(value).__name__ == "NAType" or value != value or not cell_text(value)


def has_text(row: Example) -> bool:
    try:
        return bool(row.text)
    except MissingField:  # The template may not need that column, and says so if it does.
        return True


def as_rows(inputs: Any) -> list[Any]:
    if isinstance(inputs, str):
        raise InputError("Give a list of texts, even for one: ['the text'].")
    if hasattr(inputs, "itertuples"):
        return inputs.to_dict("records")
    if isinstance(inputs, Mapping):
        return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
    return list(inputs)


def default_fields(rows: Sequence[Any], named: Sequence[str]) -> tuple[str, ...]:
    """The text columns of these rows, given the fields that the prompts name."""
    if not rows:
        raise InputError("There are no rows.")
    first = rows[0]
    if isinstance(first, Example):
        return first.text_columns
    if isinstance(first, Mapping):
        if named and set(named).isdisjoint(POSITIONAL_FIELDS):
            return tuple(named)
        if "text_a" in first:
            return tuple(name for name in POSITIONAL_FIELDS if name in first)
        table = Table.from_records("the rows", enumerate(map(_cells, rows), 1))
        return guess_text_columns(table, table.find("label"))
    if named:
        return tuple(sorted(named) if set(named) <= set(POSITIONAL_FIELDS) else named)
    width = len(_texts(first))
    return ("text",) if width == 1 else tuple(f"text{n + 1}" for n in range(width))


def as_examples(rows: Sequence[Any], fields: tuple[str, ...]) -> list[Example]:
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
        examples.append(Example(meta, _present(fields, meta), place=index + 1))
    return examples


def with_label_column(rows: Sequence[Any], column: str) -> list[Any]:
    """The rows with this column renamed to `label`, so that it is not read as text."""
    if not all(isinstance(row, Mapping) and column in row for row in rows):
        raise InputError(f"The rows have no column '{column}' to take the labels from.")
    return [{k: v for k, v in row.items() if k != column} | {"label": row[column]} for row in rows]


def from_matrix(labels: Any) -> tuple[list[Any], list[Any]] | None:
    """The columns' names and each row's list of them, if `labels` is a matrix of 0 and 1."""
    dense = labels.toarray() if hasattr(labels, "toarray") else labels
    try:
        marks = np.array(dense.tolist() if hasattr(dense, "tolist") else dense, dtype=float)
    except (TypeError, ValueError):
        return None
    if marks.ndim != 2 or marks.shape[1] < 2 or not np.isin(np.nan_to_num(marks), (0, 1)).all():
        return None
    names = list(getattr(labels, "columns", range(marks.shape[1])))
    lists = [[names[n] for n in np.flatnonzero(row == 1)] for row in marks]
    return names, [None if np.isnan(r).all() else own for r, own in zip(marks, lists, strict=True)]


def have_labels(rows: Sequence[Any]) -> bool:
    return all(isinstance(row, Mapping) and "label" in row for row in rows)


def as_labels(
    rows: Sequence[Any], labels: Any, several: bool = False, always: bool = False
) -> list[Any]:
    """One label or None for each row. With no labels given, each row's own `label`.

    If `several` are allowed and any row has them, or `always`, each labelled row gets a list.
    """
    if labels is None:
        if not have_labels(rows):
            raise InputError("Give the labels, or rows that have a `label` column.")
        labels = [row["label"] for row in rows]
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] != 1:
        advice = "Mark each label's rows with 1, and the others with 0." if several else _ONE_LABEL
        raise InputError(f"The labels are a matrix with {shape[1]} columns. {advice}")
    values = list(map(_entries, labels.to_numpy() if hasattr(labels, "itertuples") else labels))
    if len(values) != len(rows):
        raise InputError(f"There are {len(rows)} rows but {len(values)} labels.")
    for index, own in enumerate(values):
        if always or (own and own[1:]):
            if several:
                return values
            raise InputError(f"Row {index} has a list of {len(own or ())} labels. {_ONE_LABEL}")
    return [own[0] if own else None for own in values]


def own_spelling(labels: LabelSet, given: Sequence[Any]) -> list[Any]:
    """Each label as the caller wrote it, so that ids in give ids out."""
    spelling = {labels.find(value): value for value in reversed(given) if value is not None}
    if not all(isinstance(spelling[name], int) for name in labels.names if name in spelling):
        return [spelling.get(name, name) for name in labels.names]
    # A class with no training row still needs an integer.
    return [
        spelling.get(name, int(name) if name.lstrip("-").isdigit() else index)
        for index, name in enumerate(labels.names)
    ]


def _entries(label: Any) -> list[Any] | None:
    """A row's labels as a list, or None if it is blank."""
    label = label.tolist() if hasattr(label, "tolist") else label
    if not isinstance(label, list | tuple | set | frozenset):
        return None if is_blank(label) else [label]
    return [one for entry in label for one in _entries(entry) or ()]


def _present(fields: tuple[str, ...], meta: Mapping[str, Any]) -> tuple[str, ...]:
    """`text_a` and `text_b` stand for whatever the row calls its texts."""
    if fields[0] in meta or not set(fields) <= set(POSITIONAL_FIELDS):
        return fields
    return default_fields([meta], ())


def _texts(row: Any) -> list[Any]:
    return [row] if isinstance(row, str) or not hasattr(row, "__len__") else list(row)


def _cells(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(name): value if hasattr(value, "__len__") or not is_blank(value) else None
        for name, value in row.items()
    }
