"""From the data options to a task with its rows, and from those to one seed's label budget."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from promptkit.data import splits
from promptkit.data.columns import guess_label_column
from promptkit.data.datasets import originals, superglue
from promptkit.data.examples import (
    OpenLabels,
    has_several_labels,
    infer_task,
    label_names,
    read_examples,
)
from promptkit.data.files.tables import Layout, Table, read_table
from promptkit.data.sources import read_source
from promptkit.errors import InputError, closest, listed, require_at_least
from promptkit.feedback import warn
from promptkit.prompts.example import Example
from promptkit.prompts.labels import label_key, label_texts
from promptkit.prompts.task import Task

BUILTIN_K = 16


@dataclass(frozen=True)
class Data:
    """Where the rows are, how to read them, and how many labels may be used.

    With neither `source` nor `task`, these are the rows of the bundled demo task.

    Args:
        source: The rows: a file, a folder of splits, or hf:NAME[:CONFIG][@REVISION] from the hub.
        task: A built-in task's name, or a YAML file. In Python, also a `Task`.
        k: Labelled rows to draw for each class. By default 16 for a built-in task, else all.
        test: A file of test rows.
        unlabeled: A file of unlabelled rows. By default, the rows that were not drawn.
        max_test: Score a seeded sample of so many test rows.
        label_column: The column of labels, where the guess is wrong.
        text_columns: The columns of text, where the guess is wrong.
        sheet: The sheet of an Excel file.
        encoding: The encoding of a file that is not UTF-8, UTF-16 or Windows-1252.
        metrics: Another metric to report: a built-in one, or a module of the evaluate package.
        shuffle_choices: Reorder each row's candidates, so that the right one has no fixed place.
        total: Labelled rows to draw in all, in place of `k`.
        label_separator: What stands between several labels in one cell, such as ';'. A JSON list
            needs none.

    Example:
        >>> Data("reviews.csv", k=8, label_column="stars").k
        8
    """

    source: str | Path | None = None
    task: str | Path | Task | None = None
    k: int | Literal["all"] | None = None
    test: str | Path | None = None
    unlabeled: str | Path | None = None
    max_test: int | None = None
    label_column: str | None = None
    text_columns: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    metrics: Sequence[str] = ()
    shuffle_choices: bool = False
    total: int | None = None
    label_separator: str | None = None

    def __post_init__(self) -> None:
        for path in (self.source, self.test, self.unlabeled):
            if not isinstance(path, str | os.PathLike | None):
                raise InputError(
                    f"The data must be a path or Data(path), not a {type(path).__name__}. Save "
                    "the rows first, as with frame.to_csv('rows.csv'). Rows in memory go to "
                    "promptkit.fit(texts, labels) and promptkit.load(run).predict(texts)."
                )
        require_at_least(0, k=None if self.k == "all" else self.k, total=self.total)
        if self.k is not None and self.total is not None:
            raise InputError("Give --k or --total, not both.")
        require_at_least(1, max_test=self.max_test)
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give the mark, as in ';'.")
        for name in ("text_columns", "metrics"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))

    @property
    def is_builtin(self) -> bool:
        if self.task is None:
            return self.source is None
        return not isinstance(self.task, Task) and not Path(self.task).suffix

    def paths(self, task: Task) -> list[str | Path]:
        """The files and folders that rows are read from."""
        return [path for path in (self.source or task.data, self.test, self.unlabeled) if path]

    def layout(self, task: Task | None, fields: Sequence[str] = ()) -> Layout:
        expected = [*fields, *self.text_columns, *filter(None, [self.label_column])]
        headerless = task.headerless.columns if task and task.headerless else ()
        if task:
            expected += [*task.fields, task.label_column]
        return Layout(expected, headerless, self.sheet, self.encoding)


@dataclass(frozen=True)
class Draw:
    """The rows that one seed may use."""

    labelled: list[Example]
    unlabelled: list[Example]
    """The rows that were not drawn and copy no test row, in random order and with no labels."""
    test: list[Example]
    hidden: list[Example]
    """`unlabelled` with whatever labels the file had. Only a control may read these."""
    dev: list[Example]
    """Extra labelled rows, for a published protocol that spends them."""


@dataclass(frozen=True)
class Corpus:
    task: Task
    options: Data
    tables: dict[str, Table]
    examples: dict[str, list[Example]]
    """Each split's examples, one for each row of its table."""

    def rows(self, split: str) -> list[Example]:
        return [row for row in self.examples.get(split, []) if row.text]

    @property
    def k(self) -> int | None:
        """Labelled rows per class; None for all of them."""
        if self.options.k == "all" or self.options.total is not None:
            return None
        return BUILTIN_K if self.options.k is None and self.options.is_builtin else self.options.k

    def draw(self, seed: int, *, dev: bool = False) -> Draw:
        train = self.rows("train")
        drawn = self._draw_indices(train, seed)
        labelled = [originals.for_training(train[index], self.task) for index in drawn]
        self._check_counts(labelled)
        taken = set(drawn)
        dev_rows = [row for row in self.rows("dev") if row.label is not None] if dev else []
        if dev and not dev_rows:
            extra = [index for index in self._draw_indices(train, seed, 2) if index not in taken]
            dev_rows, taken = [train[index] for index in extra], taken.union(extra)
        rest = self.rows("unlabeled") or [r for i, r in enumerate(train) if i not in taken]
        hidden = splits.shuffled(rest, seed, "unlabelled")
        if test := self.rows("test"):
            test_keys = {splits.text_key(row.text) for row in test}
            untested = [row for row in hidden if splits.text_key(row.text) not in test_keys]
            # If --unlabeled holds nothing but test rows, the user wants their texts learnt from.
            hidden = hidden if self.options.unlabeled and not untested else untested
        test = [test[index] for index in self.test_sample(test, self.options.max_test, seed)]
        return Draw(labelled, [row.unlabelled() for row in hidden], test, hidden, dev_rows)

    def test_sample(self, rows: Sequence[Example], size: int | None, seed: int) -> list[int]:
        """The indices of at most `size` of these test rows."""
        if size and self.task.format == "multirc":  # Its exact match is of whole questions.
            return splits.sample_groups(list(map(superglue.question_of, rows)), size, seed, "test")
        return splits.sample(range(len(rows)), size, seed, "test")

    def _draw_indices(self, train: Sequence[Example], seed: int, times: int = 1) -> list[int]:
        total = self.options.total if self.task.classes or self.k is None else self.k
        if total is not None:
            labels = self.task.labels if self.task.classes and not self.task.multi_label else ()
            return splits.in_total(train, times * total, seed, labels)
        return splits.k_shot(train, self.k and times * self.k, seed)

    def _check_counts(self, drawn: Sequence[Example]) -> None:
        if len(drawn) < (total := self.options.total or 0):
            raise InputError(f"--total is {total}, but {len(drawn)} training rows have a label.")
        counts = Counter(label for row in drawn for label in row.labels or [row.label])
        k = self.k or 0
        short = [f"{name} has {counts[name]}" for name in self.task.classes if counts[name] < k]
        if short and self.options.k is not None:
            raise InputError(
                f"--k {k} needs {k} labelled training rows of each class, but {listed(short)}. "
                "Lower --k or label more rows."
            )
        if short and drawn:
            warn(
                f"Some classes have fewer than {k} labelled rows: {listed(short)}. "
                "--k all uses every row."
            )


def load_corpus(
    data: Data,
    prompt_fields: Sequence[str] = (),
    prompt_labels: Sequence[str] = (),
    lone_file: str = "train",
    *,
    dev_labels: bool = False,
    opened: OpenLabels | None = None,
) -> Corpus:
    """Read and check every file. A single file is read as the split that `lone_file` names.

    A folder's dev file stands in for a missing test file, unless `dev_labels` claims it. Without
    `opened`, a row with several labels is refused, and so is a test row of an unknown class.
    """
    task = data.task
    if not isinstance(task, Task):
        task = Task.load(task or "demo") if task is not None or data.source is None else None
    source = data.source or (task and task.data)
    if not source:
        raise InputError("The task does not say where its rows are. Give them with --data.")
    layout = data.layout(task, prompt_fields)
    tables = read_source(source, layout, task)
    if "file" in tables:
        tables = {"train" if data.test else lone_file: tables["file"]}
    if "dev" in tables and not dev_labels:
        # The official test files of GLUE and SuperGLUE have no labels.
        dev = tables.pop("dev")
        if "test" not in tables or (task and not _has_labels(tables["test"], task, data)):
            tables["test"] = dev
    for split, path in (("test", data.test), ("unlabeled", data.unlabeled)):
        if path is not None:
            tables[split] = read_table(Path(path), layout)
    tables = {split: originals.reshape(table, task) for split, table in tables.items()}
    label_column, text_columns = data.label_column, data.text_columns
    first, separator = next(iter(tables.values())), data.label_separator
    if task is None:
        hints = (label_column, text_columns, prompt_fields, prompt_labels)
        task, label_column, text_columns = infer_task(first, *hints, separator, opened), None, ()
    task = replace(task, label_separator=separator or task.label_separator)
    if opened and not task.range:
        task = opened.added_to(task, has_several_labels(first, task, label_column))
    elif task.multi_label:
        raise InputError(f"The task {task.name} has several labels a row, which only fit learns.")
    examples = {}
    for split, table in tables.items():
        allows_unknown = opened and split == "test"
        split_task = with_unknown_classes(task, table, label_column) if allows_unknown else task
        tables[split], examples[split] = read_examples(
            table, split_task, label_column, text_columns, with_labels=split != "unlabeled"
        )
    corpus = Corpus(task, data, tables, examples)
    if not any(map(corpus.rows, tables)):
        raise InputError(f"Every row's {listed(task.fields)} is blank.")
    return replace(corpus, task=replace(task, label_column=label_column or task.label_column))


def with_unknown_classes(task: Task, test: Table, label_column: str | None) -> Task:
    """The task to read a test table with: it also has the classes that only that table has.

    If the task knows none of the table's labels, it stays as it is, and reading refuses them.
    """
    column = _find_labels(test, task, label_column)
    if column is None or task.range:
        return task
    names = label_names(
        name for row in test.rows for name in label_texts(row[column], task.label_separator)
    )
    not_classes, find = {"-1", label_key(task.none_label)}, task.label_set.find
    unknown = [name for name in names if not find(name) and label_key(name) not in not_classes]
    if len(unknown) in (0, len(names)):
        return task
    hints = (
        f"'{name}'" + (f" (is it '{close}'?)" if (close := closest(name, task.labels)) else "")
        for name in unknown
    )
    warn(
        f"{test.source} has classes that the model was not taught: {listed(hints)}. Their rows "
        "count as wrong. To teach a class, label some training rows of it."
    )
    return replace(task, labels=(*task.labels, *unknown), pvps=())


def _find_labels(table: Table, task: Task, label_column: str | None) -> str | None:
    column = table.find(label_column or task.label_column)
    return column or guess_label_column(table, task.fields, task.label_set)


def _has_labels(table: Table, task: Task, data: Data) -> bool:
    table = originals.reshape(table, task)
    column = _find_labels(table, task, data.label_column)
    return column is not None and any(table.values(column))
