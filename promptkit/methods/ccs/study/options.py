"""What a study covers, from arguments or a YAML file. Importing this loads no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.json_types import JsonObject, JsonValue
from promptkit.methods.ccs.options import METHODS, Probing
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model
from promptkit.prompts import yaml_files

ANALYSES = ("transfer", "layers", "samples", "prefix", "mlm", "histogram", "distractor", "negated")
FURTHER_ANALYSES = ("sides", "prefix_controls", "transfer_others")
"""These run only when they are named."""
DEFAULT_METHODS = tuple(method for method in METHODS if method != "ccs-mlp")

_MODEL_KEYS = tuple(f.name for f in fields(Model) if f.name != "name")
_PROBING_KEYS = tuple(f.name for f in fields(Probing) if f.name not in ("method", "criterion"))
_MODEL_LIMITS = ("max_length", "max_calls", "concurrency")
_INTEGER_KEYS = ("k", "max_test", "top", "layer", "control_templates", "pairs", *_MODEL_LIMITS)
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class StudyTask:
    """One task of a study: its name or file, its data, its prompts and what to call it."""

    task: str | None = None
    data: str | None = None
    name: str | None = None
    pvps: str | None = None
    pattern: str | None = None
    negated: str | None = None
    """A file of the statements negated. By default `neg_NAME` beside the data, if there is one."""
    analyses: Sequence[str] | None = None
    """The analyses to run on this task. By default, the study's."""

    def __post_init__(self) -> None:
        if self.task is None and self.data is None:
            raise InputError("Each task of a study needs `task`, `data` or both.")
        _check_analyses(self.analyses or ())

    @classmethod
    def of(cls, task: "str | Mapping[str, Any] | StudyTask") -> "StudyTask":
        """Make a task from a mapping of its fields, or from `NAME` or `NAME=DATA`."""
        if isinstance(task, str):
            name, _, data = task.partition("=")
            return cls(name.strip(), data.strip() or None)
        if isinstance(task, StudyTask):
            return task
        document = dict(task) if isinstance(task, Mapping) else task
        return cls(**_settings(document, [f.name for f in fields(cls)], "a task"))


@dataclass(frozen=True)
class Study:
    """What `ccs_study` covers. `Study.load` reads one from a YAML file.

    Args:
        models: The models to probe. By default google/flan-t5-base.
        tasks: The tasks, each as NAME or NAME=DATA. By default demo. In Python, also a dict.
        data: A folder that holds a folder for each task.
        k: Labelled rows for each class, which set each probe's sign.
        max_test: Test rows for each task. By default, set by `effort`.
        top: Templates for each task. By default, set by `effort`.
        layer: The layer for every analysis but the sweep over layers.
        methods: The kinds of probe in the main table. By default all but ccs-mlp. ccs always runs.
        analyses: Of main, transfer, layers, samples, prefix, mlm, histogram, distractor and
            negated, by default all. main always runs. There are also sides, prefix_controls and
            transfer_others.
        control_templates: Templates for the analyses that read new texts. By default all.
        prefix: A misleading prefix to use in place of the built-in one.
        probing: A `Probing`, whose `layers` are those of the sweep.
        appendix: Use the prompts in the paper's appendix. A task of many classes becomes a choice
            between two labels that the prompt lists, which needs the contrast one-wrong.

    Example:
        >>> Study(tasks=["sst2", "rte"], analyses="transfer").analyses
        ('transfer',)
    """

    models: Sequence[str | Path | Model] = (DEFAULT_PROBE_MODEL,)
    tasks: Sequence[str | Mapping[str, Any] | StudyTask] = ("demo",)
    data: str | Path | None = None
    k: int = 16
    max_test: int | None = None
    top: int | None = None
    layer: int = -1
    methods: Sequence[str] = DEFAULT_METHODS
    analyses: Sequence[str] = ANALYSES
    control_templates: int | None = None
    prefix: str | None = None
    probing: Probing = Probing()
    appendix: bool = False

    def __post_init__(self) -> None:
        for name in ("models", "tasks", "methods", "analyses"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        if not self.models or not self.tasks:
            raise InputError("A study needs a model and a task.")
        if (self.probing.method, self.probing.criterion) != (Probing.method, Probing.criterion):
            raise InputError("A study takes `methods`, and no criterion: it chooses no probe.")
        if self.probing.start == "deep":
            raise InputError("A study's --start is tpc or random. For deep, use `promptkit ccs`.")
        for method in self.methods:
            require_choice("method", method, METHODS)
        _check_analyses(self.analyses)
        require_at_least(1, control_templates=self.control_templates)

    @classmethod
    def load(cls, path: str | Path | None = None, **changes: Any) -> "Study":
        """Read a study from a YAML file whose keys are the flags of `ccs-study`.

        Args:
            path: The file. Its paths are looked for beside it first. None starts from the defaults.
            **changes: Values that override the file's: arguments of `Study` and of `Probing`, and
                those of `Model` but its name, for every model.

        Returns:
            The study, for `ccs_study`.

        Example:
            >>> Study.load("study.yaml", pairs=16).probing.pairs
            16
        """
        content = {} if path is None else _from_file(Path(path))
        content |= changes
        shared = {key: content.pop(key) for key in _MODEL_KEYS if key in content}
        probing = Probing(**{key: content.pop(key) for key in _PROBING_KEYS if key in content})
        models = [replace(Model.of(name), **shared) for name in content.pop("models", cls.models)]
        return cls(models, probing=probing, **content)


def _check_analyses(analyses: Sequence[str]) -> None:
    for analysis in analyses:
        require_choice("analysis", analysis, ("main", *ANALYSES, *FURTHER_ANALYSES))


def _from_file(path: Path) -> JsonObject:
    study_keys = [f.name for f in fields(Study) if f.name != "probing"]
    document = yaml_files.read_yaml(path)
    try:
        content = _settings(document, [*study_keys, *_MODEL_KEYS, *_PROBING_KEYS], "a study")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

    def locate(name: str | None) -> str | None:
        """A path that exists beside the study file means that one."""
        return str(path.parent / name) if name and (path.parent / name).exists() else name

    def locate_files(task: StudyTask) -> StudyTask:
        task = replace(task, task=locate(task.task)) if Path(task.task or "").suffix else task
        data, pvps, negated = map(locate, (task.data, task.pvps, task.negated))
        return replace(task, data=data, pvps=pvps, negated=negated)

    if "tasks" in content:
        content["tasks"] = list(map(locate_files, content["tasks"]))
    return content | {"data": locate(content.get("data"))}


def _settings(document: JsonValue, keys: list[str], what: str) -> JsonObject:
    """A YAML mapping with its keys spelt as arguments, checked, and its values converted."""
    content = yaml_files.mapping(document, what.capitalize())
    content = {key.strip().lower().replace("-", "_"): value for key, value in content.items()}
    return {key: _value(key, content[key]) for key in yaml_files.mapping(content, what, keys)}


def _value(key: str, value: Any) -> str | int | Sequence[str | int | StudyTask]:
    if key in ("models", "tasks", "methods", "analyses", "layers"):
        entries = [entry.strip() for entry in value.split(",")] if isinstance(value, str) else value
        if key == "tasks" and isinstance(entries, list):
            return list(map(StudyTask.of, entries))
        names = yaml_files.strings(entries, f"`{key}`")
        return [_integer(key, name) for name in names] if key == "layers" else names
    text = yaml_files.string(str(value) if isinstance(value, Path) else value, f"`{key}`")
    if key in ("chat", "balance", "append_eos", "appendix"):
        require_choice(f"value of {key}:", text.lower(), _BOOLEANS)
        return _BOOLEANS[text.lower()]
    return _integer(key, text) if key in _INTEGER_KEYS else text


def _integer(key: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"`{key}` takes whole numbers, not '{text}'.") from None
