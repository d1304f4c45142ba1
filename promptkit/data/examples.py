"""A table's rows as a task's examples, and a task from a table alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.data import columns, hub, label_cells
from promptkit.data.files.formats import Cell
from promptkit.data.files.header import USUAL_NAMES
from promptkit.data.files.tables import Table
from promptkit.data.guesses import GIVEN, PREDICTION, SOURCE, added_column, added_columns
from promptkit.errors import InputError, listed
from promptkit.feedback import note, warn
from promptkit.prompts.example import POSITIONAL_FIELDS, Example, cell_text, folded
from promptkit.prompts.labels import (
    MAX_LABELS,
    LabelSet,
    as_number,
    is_list,
    label_key,
    label_name,
    label_text,
    label_texts,
)
from promptkit.prompts.task import Task

MAX_TEXT = 1_000_000

_WORDS_FOR_MISSING = ("na", "n/a", "nan", "null", "<na>", "\\n")
_WORDS_FOR_NONE = ("none", "none of these", "none of the above", "other", "oos", "out of scope")
_NAME_THE_CLASSES = (
    " Say which label each of the set's classes means with `label_aliases` in a --task file, or "
    "give no task and name the classes in --label-words."
)


@dataclass(frozen=True)
class OpenLabels:
    """What `fit` allows beyond one known label a row: classes with no rows, and several labels."""

    described: Sequence[str] = ()
    """Classes that exist even if no row has them."""
    none_label: str | None = None

    def added_to(self, task: Task, several: bool) -> Task:
        """The task with these classes too. It keeps no PVP, since none has words for them."""
        label_set, several = task.label_set, several or task.multi_label
        none_label = self.none_label or task.none_label
        catch_all = [name for name in task.labels if folded(name) in _WORDS_FOR_NONE]
        if none_label is None and catch_all:
            warn(
                f"'{catch_all[0]}' is learnt as a class. If it marks rows that fit no class, give "
                f"--none-label '{catch_all[0]}', which catches more of them."
            )
        spellings = {label_key(name): name for name in task.labels}
        none_label = none_label and spellings.get(label_key(none_label), none_label)
        names = [*task.labels, *(name for name in self.described if not label_set.find(name))]
        classes = [n for n in names if not none_label or label_key(n) != label_key(none_label)]
        if len(classes) < 2:
            raise InputError(
                f"fit needs two classes or more, and found {listed(classes) or 'none'}. Label some "
                "rows, name their column with --label-column, or name the classes in "
                "--descriptions."
            )
        return replace(
            task,
            labels=(*classes, *([none_label] if none_label and not several else [])),
            pvps=(),
            metrics=("micro_f1", "macro_f1") if several else task.metrics,
            multi_label=several,
            none_label=none_label,
        )


def label_names(values: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels, sorted, each in its commonest spelling."""
    spellings: dict[str, str] = {}
    counts = Counter(value for value in values if value)
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        spellings.setdefault(label_key(value), label_name(value))
    numeric = all(as_number(name) is not None for name in spellings)
    return tuple(sorted(sorted(spellings.values()), key=float if numeric else str.casefold))


def _classes_in(cells: Sequence[Cell], separator: str | None) -> tuple[str, ...]:
    """The distinct labels. A spreadsheet stores a typed 01 as the number 1: it is no new class."""
    numbers = [cell_text(cell) for cell in cells if isinstance(cell, int | float)]
    others = (cell for cell in cells if not isinstance(cell, int | float))
    texts = [label for cell in others for label in label_texts(cell, separator)]
    codes = LabelSet(tuple(name for name in label_names(texts) if as_number(name) is not None))
    return label_names([*texts, *(codes.find(number) or number for number in numbers)])


def infer_task(
    table: Table,
    label_column: str | None,
    text_columns: Sequence[str],
    prompt_fields: Sequence[str],
    prompt_labels: Sequence[str],
    separator: str | None = None,
    opened: OpenLabels | None = None,
) -> Task:
    """The task that a file implies, helped by the names that the user's prompts use."""
    fields = [columns.require_column(table, name) for name in text_columns]
    label_set = LabelSet(tuple(prompt_labels)) if prompt_labels else None
    if label_column:
        label_column = columns.require_column(table, label_column)
    else:
        label_column = columns.guess_label_column(table, [*fields, *prompt_fields], label_set)
    if not fields and set(prompt_fields).isdisjoint(POSITIONAL_FIELDS):
        fields = [c for c in map(table.find, prompt_fields) if c and c != label_column]
    fields = fields or list(columns.guess_text_columns(table, label_column))
    if label_column in fields:
        raise InputError(f"The column '{label_column}' cannot be both the text and the label.")
    in_file: tuple[str, ...] = ()
    if label_column:
        labelled_table = label_cells.only_users_labels(table, label_column, label_set)
        if not opened:
            label_cells.require_single_labels(labelled_table, label_column, separator)
        in_file = _classes_in([row[label_column] for row in labelled_table.rows], separator)
    if not label_set and not (opened and opened.described):
        _refuse_written_answers(table, label_column or table.find("answer"), separator)
    labels = _choose_labels(table, in_file, label_set, 0 if opened and opened.described else 2)
    note(f"Text: {listed(fields)}. Label: {label_column or 'no column'} ({listed(labels)}).")
    path = Path(re.sub(r"^(hf:[^@]*)@\S*", r"\1", table.source))  # A revision names no task.
    name = path.resolve().parent.name if path.stem.lower() in ("train", "test") else path.stem
    return Task(name, tuple(fields), labels, label_column=label_column or "label")


def _refuse_written_answers(table: Table, column: str | None, separator: str | None) -> None:
    """Sentences or objects that are nearly all different are answers to write, and not classes."""
    cells = [cell for cell in table.values(column) if cell] if column and not separator else []
    written = {cell for cell in cells if cell[0] == "{" or cell[0] != "[" and cell.split()[3:]}
    if len(cells) >= 6 and len(written) > 0.8 * len(cells):
        raise InputError(
            f"In {table.source}, nearly every row has a different {column}, so those are not "
            "classes. For answers that are written, use promptkit optimize."
        )


def has_several_labels(table: Table, task: Task, label_column: str | None) -> bool:
    """Whether the table is one of rows with any number of labels each."""
    column = table.find(label_column or task.label_column)
    several = column and label_cells.rows_with_several_labels(table, column, None)
    return bool(task.label_separator or several)


def _choose_labels(
    table: Table, in_file: Sequence[str], label_set: LabelSet | None, fewest: int
) -> tuple[str, ...]:
    if label_set is not None:
        _require_unambiguous_ids(table, in_file, label_set)
        # The file's spelling wins, so that predictions match the labels beside them.
        spelling = {label_key(name): name for name in in_file}
        return tuple(spelling.get(label_key(name), name) for name in label_set.names)
    if len(in_file) < fewest:
        problem = f"only the label '{in_file[0]}'" if in_file else "no labels"
        if added_column(table, PREDICTION):
            problem += f" of yours (a guess counts once it is changed, or its {SOURCE} is {GIVEN})"
        raise InputError(
            f"{table.source} has {problem}. Label rows of two classes or more, name the column "
            "with --label-column, or name the classes with --label-words (for fit, --descriptions)."
        )
    if len(in_file) > MAX_LABELS + 1:  # One may be the answer for rows that fit no class.
        raise InputError(
            f"{table.source} has {len(in_file):,} different labels; the limit is {MAX_LABELS:,}. "
            "Is the right column the label? Choose it with --label-column."
        )
    _warn_of_doubtful_classes(table, in_file)
    return tuple(in_file)


def _require_unambiguous_ids(table: Table, in_file: Sequence[str], label_set: LabelSet) -> None:
    """Ids could follow the label words' order or the alphabet, so the two orders must agree."""
    by_id = [
        f"{raw} as {name}"
        for raw in in_file
        if (name := label_set.find(raw)) and as_number(raw) is not None and as_number(name) is None
    ]
    if by_id and list(label_set.names) != sorted(label_set.names, key=str.casefold):
        raise InputError(
            f"{table.source} has label ids, and nothing says which of {listed(label_set.names)} "
            "each one means. Give each id its word, as in --label-words 0=WORD,1=WORD, or list the "
            "labels in the order of their ids in a --task file."
        )
    if by_id:
        note(f"Label ids: {listed(by_id)}.")


def _warn_of_doubtful_classes(table: Table, names: Sequence[str]) -> None:
    if missing := [name for name in names if name.lower() in _WORDS_FOR_MISSING]:
        warn(f"{table.source}: {listed(missing)} is read as a class. For no label, leave a blank.")
    seen, keys = dict[str, str](), set(map(label_key, names))
    for name in names:
        mark = re.search(r"[;,|/+&]", name)
        if mark and keys.issuperset(map(label_key, name.split(mark[0]))):
            warn(
                f"{table.source}: '{name}' is read as one class. If it is several labels, give fit "
                f"--label-separator '{mark[0]}'."
            )
        plain = folded(unicodedata.normalize("NFKC", name)).strip(".,;: ").lstrip("0")
        if (other := seen.setdefault(plain, name)) != name:
            warn(
                f"{table.source}: '{other}' and '{name}' are two classes. If not, spell them alike."
            )


def read_examples(
    table: Table,
    task: Task,
    label_column: str | None = None,
    text_columns: Sequence[str] = (),
    *,
    with_labels: bool = True,
) -> tuple[Table, list[Example]]:
    """The table with only the user's labels, and an example for each of its rows.

    Rows with no text are included.
    """
    label_column = _label_column(table, task, label_column, with_labels)
    if label_column and with_labels:
        table = label_cells.only_users_labels(table, label_column, task.label_set)
        if not task.multi_label:
            label_cells.require_single_labels(table, label_column, task.label_separator)
    read = example_reader(table, task, label_column, text_columns, with_labels=with_labels)
    examples = read(table)
    warn_blank(table, blank_rows(table, examples), len(examples))
    return table, examples


def example_reader(
    first: Table,
    task: Task,
    label_column: str | None,
    text_columns: Sequence[str],
    *,
    with_labels: bool,
) -> Callable[[Table], list[Example]]:
    """A function from any block of a file to its examples, with columns chosen on the `first`."""
    label_column = _label_column(first, task, label_column, with_labels)
    sources = _field_sources(first, task, label_column, text_columns)
    labels = task.label_set
    if not first.has_header and task.headerless:
        labels = LabelSet(task.labels, {**task.label_aliases, **task.headerless.labels})

    def read_row(table: Table, index: int) -> Example:
        row = table.rows[index]
        meta = {name: value for name, value in row.items() if name != label_column}
        for name, joined in sources.items():
            meta[name] = " ".join(filter(None, (cell_text(row[column]) for column in joined)))
        cell = row[label_column] if label_column and with_labels else None
        if max(len(meta[name]) for name in sources) > MAX_TEXT:
            raise InputError(
                f"{table.where(index)}: a text is over the limit of {MAX_TEXT:,} characters. "
                "Cut it."
            )
        try:
            return labelled(Example(meta, task.fields, place=index + 1), cell, task, labels)
        except InputError as error:
            fix = _NAME_THE_CLASSES * table.source.startswith(hub.PREFIX)
            raise InputError(f"{table.where(index)}: {error}{fix}") from None

    return lambda table: [read_row(table, index) for index in range(len(table.rows))]


def blank_rows(table: Table, examples: Sequence[Example]) -> list[int]:
    return [number for number, row in zip(table.numbers, examples, strict=True) if not row.text]


def warn_blank(table: Table, blank: Sequence[int], total: int) -> None:
    if blank:
        warn(
            f"{table.source}: {len(blank)} of {total} rows have no text and were left "
            f"out ({table.unit} {listed(blank)})."
        )


def warn_contradictions(table: Table, examples: Sequence[Example]) -> None:
    numbers: dict[tuple[str, ...], dict[str, int]] = {}
    for number, row in zip(table.numbers, examples, strict=True):
        if row.label is not None and row.text:
            numbers.setdefault(tuple(row.texts), {}).setdefault(row.label, number)
    groups = (by_label.values() for by_label in numbers.values() if len(by_label) > 1)
    if clashes := [" and ".join(map(str, group)) for group in groups]:
        warn(
            f"{table.source} gives the same text different labels ({table.unit}s "
            f"{listed(clashes, 5)}). Both are learnt from: correct or remove one."
        )


def labelled(example: Example, cell: Cell, task: Task, labels: LabelSet) -> Example:
    """The example with the label, or the labels, that a cell holds."""
    if task.multi_label and (is_list(cell) or label_text(cell)):
        names = cell_labels(cell, task, labels)
        if unknown := [name for name in names if name not in labels.names]:
            raise InputError(labels.unknown(unknown[0]))
        return replace(example, label=", ".join(names), labels=names)
    if not (raw := label_text(cell)):
        return example
    if task.range:
        low, high = task.range
        value = as_number(raw.replace(",", "."))
        if value is None or not low <= value <= high:
            raise InputError(f"the label '{raw}' is not a number from {low:g} to {high:g}.")
        return replace(example, label=task.labels[value >= (low + high) / 2], value=value)
    name = labels.find(raw)
    # The hub marks a hidden label with -1.
    if name is None and label_key(raw) != "-1":
        raise InputError(labels.unknown(raw))
    return replace(example, label=name)


def has_no_labels(cell: Cell, task: Task) -> bool:
    """Whether a cell is an empty list, which says that no label applies. A blank says nothing."""
    return task.multi_label and is_list(cell) and not label_text(cell)


def cell_labels(cell: Cell, task: Task, labels: LabelSet) -> tuple[str, ...]:
    """A cell's several labels, sorted. A name that is not among `labels` stays as it is."""
    none_key = task.none_label and label_key(task.none_label)
    names = label_texts(cell, task.label_separator)
    return tuple(sorted({labels.find(n) or n for n in names if label_key(n) != none_key}))


def _label_column(table: Table, task: Task, name: str | None, required: bool) -> str | None:
    if not required:
        return table.find(name or task.label_column)
    if name:
        return columns.require_column(table, name)
    column = table.find(task.label_column)
    if column is None:
        column = columns.guess_label_column(table, task.fields, task.label_set)
        if column:
            note(f"{table.source}: the label is read from the column {column}.")
    return column


def _field_sources(
    table: Table, task: Task, label_column: str | None, text_columns: Sequence[str]
) -> dict[str, list[str]]:
    """For each of the task's fields, the columns that are joined to make it."""
    if text_columns:
        named = [columns.require_column(table, name) for name in text_columns]
        if len(task.fields) == 1:
            return {task.fields[0]: named}
        if len(named) != len(task.fields):
            raise InputError(f"--text-columns needs one column for each of {listed(task.fields)}.")
        return {field: [column] for field, column in zip(task.fields, named, strict=True)}
    sources = {}
    for field in task.fields:
        for names in ([field], task.field_aliases.get(field, ())):
            if field not in sources and (matches := [c for c in map(table.find, names) if c]):
                sources[field] = matches
    if len(task.fields) == 1 and not sources:
        guessed = columns.guess_text_columns(table, label_column)
        only_text_and_label = len(table.columns) - len(added_columns(table)) <= 2
        if len(guessed) == 1 and (folded(guessed[0]) in USUAL_NAMES or only_text_and_label):
            note(f"{table.source}: {task.fields[0]} is read from the column {guessed[0]}.")
            return {task.fields[0]: list(guessed)}
    if missing := [field for field in task.fields if field not in sources]:
        raise InputError(
            f"{table.source} has no column {listed(missing)}; it has {listed(table.columns)}. "
            f"Name the columns for {listed(task.fields)} with --text-columns."
        )
    return sources
