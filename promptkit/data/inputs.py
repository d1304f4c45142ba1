"""Examples from what a Python caller holds: strings, tuples, dicts, a DataFrame or a Dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from promptkit.data.columns import guess_text_columns
from promptkit.data.files.tables import Table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import POSITIONAL_FIELDS, Example, MissingField, cell_text, folded
from promptkit.prompts.labels import LabelSet

_ONE_LABEL = "Several labels a row (multi-label) are not supported: give each row one label."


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
            examples.append(row.unlabelled())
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
        examples.append(Example(meta, _present(fields, meta)))
    return examples


def as_labels(rows: Sequence[Any], labels: Any) -> list[Any]:
    """One label or None for each row. With no labels given, each row's own `label`."""
    if labels is None:
        if not all(isinstance(row, Mapping) and "label" in row for row in rows):
            raise InputError("Give the labels, or rows that have a `label` column.")
        labels = [row["label"] for row in rows]
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] != 1:
        raise InputError(f"The labels are a matrix with {shape[1]} columns. {_ONE_LABEL}")
    labels = labels.to_numpy() if hasattr(labels, "itertuples") else labels
    values = [_one_label(index, label) for index, label in enumerate(labels)]
    if len(values) != len(rows):
        raise InputError(f"There are {len(rows)} rows but {len(values)} labels.")
    return [None if is_blank(value) else value for value in values]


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


def _one_label(index: int, label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if not isinstance(label, list | tuple | set | frozenset):
        return label
    if len(label) != 1:
        raise InputError(f"Row {index} has a list of {len(label)} labels. {_ONE_LABEL}")
    return _one_label(index, next(iter(label)))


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
