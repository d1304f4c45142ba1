"""A task: its fields, labels, metric, source and PVPs, read from one YAML file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from promptkit.errors import InputError, require_choice
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts import yaml_files
from promptkit.prompts.labels import MAX_LABELS, LabelSet, as_number, label_key
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvps_from_dict
from promptkit.prompts.yaml_files import mapping, string, strings

_TEXT_KEYS = (
    *("name", "label_column", "test_split", "description", "credit", "format"),
    *("label_separator", "none_label"),
)
_SAVED_KEYS = (
    *("name", "fields", "labels", "metrics", "label_column", "label_aliases", "field_aliases"),
    *("range", "test_split", "format", "headerless", "multi_label", "label_separator"),
    "none_label",
)
_KEYS = (*_SAVED_KEYS, "description", "credit", "data", "label_words", "pvps")
_BUILTIN_FOLDER = Path(str(files("promptkit.templates")))
FORMATS = ("zhang", "multirc", "wsc", "record")
_PET_TASK_NAMES = {"yahoo": "yahoo_answers_topics", "yelp_full": "yelp_review_full"}


@dataclass(frozen=True)
class Headerless:
    """The layout of a task's original files, where those have no header row."""

    columns: tuple[str, ...]
    labels: Mapping[str, str] = field(default_factory=dict)
    """The label that each id stands for in those files."""


@dataclass(frozen=True)
class Task:
    """What is to be classified: the text columns, the labels, the metrics and some PVPs.

    Args:
        name: What run folders and reports call the task.
        fields: The columns that hold a row's text.
        labels: The labels' names, in the order of their ids.
        pvps: The PVPs that a command uses when it is given none.
        metrics: The metrics to report on the test rows.
        label_column: The column that holds a row's label.
        label_aliases: Other spellings that files use, each with the label that it means.
        field_aliases: For a field that a file may lack, the columns to join in its place.
        range: For regression, the low and high values that the two labels stand for.
        data: Where the rows come from when none are given: a path or hf:NAME[:CONFIG][@REVISION].
        test_split: The hub split to test on. By default test, or validation if that has no labels.
        headerless: The columns and label ids of the task's original files, if they have no header.
        description: One line for `promptkit tasks`.
        credit: Who made the data, for model cards.
        open_vocabulary: Whether the answer may be any word, as in LAMA's facts.
        format: The original files' layout, if it is not a plain table: zhang, multirc, wsc or
            record.
        multi_label: Whether a row may have several labels, or none. Only `fit` learns such a task.
        label_separator: What stands between a row's labels in a cell that is not a list.
        none_label: The answer for a row that fits no class. Unless `multi_label` is set, it is the
            last of `labels`.

    Example:
        >>> Task("tickets", fields=("subject", "body"), labels=("bug", "request")).metrics
        ('accuracy',)
    """

    name: str
    fields: tuple[str, ...]
    labels: tuple[str, ...]
    pvps: tuple[PVP, ...] = ()
    metrics: tuple[str, ...] = ("accuracy",)
    label_column: str = "label"
    label_aliases: Mapping[str, str] = field(default_factory=dict)
    field_aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    range: tuple[float, float] | None = None
    data: str | None = None
    test_split: str | None = None
    headerless: Headerless | None = None
    description: str = ""
    credit: str = ""
    open_vocabulary: bool = False
    format: str | None = None
    multi_label: bool = False
    label_separator: str | None = None
    none_label: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            require_choice("format", self.format, FORMATS)
        if len(self.labels) - (self.none_label in self.labels) > MAX_LABELS:
            raise InputError(f"There are {len(self.labels):,} labels; the limit is {MAX_LABELS:,}.")
        if self.range and (len(self.labels) != 2 or self.range[0] >= self.range[1]):
            raise InputError("A task with a `range` needs two labels, and the low end first.")
        if self.pvps:
            object.__setattr__(self, "pvps", tuple(map(self.label_set.bind, self.pvps)))

    @property
    def label_set(self) -> LabelSet:
        """The labels, with every id and alias by which a file may name them."""
        return LabelSet(
            self.labels, self.label_aliases, self.headerless.labels if self.headerless else {}
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels to draw training rows for. ReCoRD has none: its labels are list positions."""
        if self.format == "record":
            return ()
        classes = tuple(label for label in self.labels if label != self.none_label)
        return classes[:1] if self.open_vocabulary else classes

    @classmethod
    def load(cls, name_or_path: str | Path) -> "Task":
        """Read a built-in task, or a task file.

        Args:
            name_or_path: A name that `promptkit tasks` lists, or a .yaml or .yml file.

        Returns:
            The task with its PVPs. No rows are read yet.

        Example:
            >>> Task.load("sst2").labels
            ('negative', 'positive')
        """
        path = Path(name_or_path)
        if path.suffix.lower() not in (".yaml", ".yml"):
            name = str(name_or_path).lower().replace("-", "_")
            by_letters = {builtin.replace("_", ""): builtin for builtin in builtin_names()}
            name = by_letters.get(name.replace("_", ""), _PET_TASK_NAMES.get(name, name))
            require_choice("task", name, builtin_names())
            path = _BUILTIN_FOLDER / f"{name}.yaml"
        content = yaml_files.read_yaml(path)
        try:
            return cls.from_dict({"name": path.stem, **mapping(content, "a task")}, path.parent)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def from_dict(cls, content: JsonObject, folder: Path = Path()) -> "Task":
        """The task that a task file's `content` describes. Its `data` is relative to `folder`."""
        mapping(content, "a task", _KEYS)
        pvps = pvps_from_dict(content)
        labels = strings(content.get("labels", pvps[0].labels if pvps else []), "`labels`")
        fields = strings(content.get("fields", pvps[0].fields if pvps else []), "`fields`")
        if not fields or len(labels) < 2:
            raise InputError("A task needs `fields` (its text columns) and two or more `labels`.")
        if len(set(map(label_key, labels))) < len(labels):
            raise InputError("`labels` names one label twice.")
        data = string(content.get("data", ""), "`data`")
        aliases = mapping(content.get("field_aliases", {}), "`field_aliases`")
        texts: JsonObject = {k: string(content[k], f"`{k}`") for k in _TEXT_KEYS if k in content}
        default_metrics = ["pearson", "spearman"] if "range" in content else ["accuracy"]
        return cls(
            fields=fields,
            labels=labels,
            pvps=tuple(pvps),
            metrics=strings(content.get("metrics", default_metrics), "`metrics`"),
            label_aliases=_label_aliases(content.get("label_aliases", {}), labels),
            field_aliases={name: strings(aliases[name], "A field alias") for name in aliases},
            range=_range(content["range"]) if "range" in content else None,
            data=(data if data.startswith("hf:") else str(folder / data)) if data else None,
            headerless=_headerless(content.get("headerless"), labels),
            multi_label=str(content.get("multi_label")).lower() in ("true", "yes"),
            **texts,
        )

    def to_dict(self) -> JsonObject:
        """What a saved model needs to read new rows: `from_dict`'s input, with no PVPs or data."""
        content = {key: getattr(self, key) for key in _SAVED_KEYS} | {
            "label_aliases": dict(self.label_aliases),
            "field_aliases": dict(self.field_aliases),
            "range": self.range and [str(end) for end in self.range],
            "headerless": self.headerless and vars(self.headerless),
        }
        return {key: value for key, value in content.items() if value}


def _label_aliases(content: JsonValue, labels: tuple[str, ...]) -> dict[str, str]:
    aliases = mapping(content, "Label aliases")
    for name in aliases.values():
        require_choice("label", string(name, "A label alias"), labels)
    return dict(aliases)


def _headerless(content: JsonValue, labels: tuple[str, ...]) -> Headerless | None:
    if content is None:
        return None
    content = mapping(content, "`headerless`", ("columns", "labels"))
    columns = strings(content.get("columns"), "`headerless.columns`")
    return Headerless(columns, _label_aliases(content.get("labels", {}), labels))


def _range(content: JsonValue) -> tuple[float, float]:
    ends = [as_number(end) for end in strings(content, "`range`")]
    if len(ends) != 2 or ends[0] is None or ends[1] is None:
        raise InputError("`range` must be two numbers, as in [0, 5].")
    return ends[0], ends[1]


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _BUILTIN_FOLDER.glob("*.yaml"))
