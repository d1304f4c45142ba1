"""Data sets of the Hugging Face hub, named as hf:NAME[:CONFIG][@REVISION], as tables."""

import random
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from promptkit.data.files.tables import Row, Table
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.labels import LabelSet, as_number, label_key
from promptkit.prompts.task import Task

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

PREFIX = "hf:"
MAX_ROWS = 50_000


def read_hub(source: str, task: Task | None, expected: Collection[str]) -> dict[str, Table]:
    """The train and test tables. `expected` are the columns that the task or the user names."""
    splits = _load(source)
    test = task.test_split if task and task.test_split else "test"
    if test not in splits or _hides_labels(splits[test]):
        test = "validation" if "validation" in splits else "test"
    tables = {
        role: _table(f"{source} ({split})", splits[split], task, expected)
        for role, split in (("train", "train"), ("test", test))
        if split in splits
    }
    if not tables:
        raise InputError(f"{source} has no train or test split; it has {listed(splits)}.")
    return tables


def _load(source: str) -> "DatasetDict":
    import datasets

    address, _, revision = source.removeprefix(PREFIX).partition("@")
    name, _, config = address.partition(":")
    try:
        return datasets.load_dataset(name, config or None, revision=revision or None)
    except Exception as error:  # Network, hub and Arrow errors share no base class.
        cause = str(error).partition("\n")[0].rstrip(".")
        fix = "Check the name and the connection"
        if "scripts are no longer supported" in cause:
            fix = f"Try the hub's Parquet copy, {PREFIX}{name}@refs/convert/parquet"
        raise InputError(
            f"The data set {source} could not be loaded: {cause}. "
            f"{fix}, or give a file or folder with --data."
        ) from error


def _hides_labels(split: "Dataset") -> bool:
    return "label" in split.column_names and split.unique("label") == [-1]


def _table(source: str, split: "Dataset", task: Task | None, expected: Collection[str]) -> Table:
    numbers = list(range(len(split)))
    if len(split) > MAX_ROWS:
        numbers = sorted(random.Random(0).sample(numbers, MAX_ROWS))
        warn(f"{source} has {len(split):,} rows; a fixed sample of {MAX_ROWS:,} was read.")
    rows = split.select(numbers).to_list()
    kinds = split.features.items()
    classes = {name: dict(enumerate(kind.names)) for name, kind in kinds if hasattr(kind, "names")}
    if task:
        classes = _names_from_rows(rows, task) | classes
        named = [column for column in classes if folded(column) in map(folded, expected)]
        classes = {c: _as_labels(classes[c], task.label_set) for c in named or classes}
    for column, names in classes.items():
        for row in rows if names else ():
            row[column] = names.get(row[column])
    return Table.from_records(source, [(n + 1, row) for n, row in zip(numbers, rows, strict=True)])


def _names_from_rows(rows: list[Row], task: Task) -> dict[str, dict[int, str]]:
    """The name of each id, in a set that has them in a column such as SetFit's `label_text`."""
    column, names = task.label_column, f"{task.label_column}_text"
    if task.range or not all(type(row.get(column)) is int and names in row for row in rows):
        return {}
    return {column: {row[column]: cell_text(row[names]) for row in rows if row[column] >= 0}}


def _as_labels(names: Mapping[int, str], labels: LabelSet) -> dict[int, str]:
    """What to write for each id: its label or, if its name matches no label, that name.

    Empty if the task reads the ids the same way. They are then left as they are, since rewriting
    them would change the run's identity.
    """
    label_of = {number: _label_named(name, labels) for number, name in names.items()}
    numbers = [as_number(names[number]) for number in sorted(names)]
    # Names such as 1 and 2 say no more than the ids do, and a task may name the ids themselves.
    ids_decide = None not in numbers and numbers == sorted(numbers, key=lambda n: n or 0)
    ids_decide |= {*labels.names, *labels.aliases}.issuperset(map(str, names))
    if all(label == labels.find(n) if label else ids_decide for n, label in label_of.items()):
        return {}
    return {number: label_of[number] or name for number, name in names.items()}


def _label_named(name: str, labels: LabelSet) -> str | None:
    """The label that a class's name spells or, as `neg` does, shortens. It is never an id."""
    spellings = {**labels.aliases, **{label: label for label in labels.names}}
    by_key, key = {label_key(text): label for text, label in spellings.items()}, label_key(name)
    by_prefix = {label for spelling, label in by_key.items() if spelling.startswith(key)}
    is_short_form = len(by_prefix) == 1 and len(key) >= 3 and as_number(key) is None
    return by_key.get(key, by_prefix.pop() if is_short_form else None)
