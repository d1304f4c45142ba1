"""Flags that mean the same in every command, and the options objects that they become."""

from dataclasses import fields
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from promptkit.cli.declared import Decorator, group, of
from promptkit.data.corpus import Data
from promptkit.errors import InputError
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.prompts.options import Prompts
from promptkit.prompts.task import builtin_names
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.training.options import LORA_RANK, Training

T = TypeVar("T")
NAME_OR_FOLDER = "NAME|FOLDER"


def _count_or_all(context: Any, parameter: Any, given: str | None) -> int | str | None:
    if given is None or given.lower() == "all":
        return given and "all"
    return click.INT(given, parameter, context)


def _tasks(context: Any, parameter: Any, typed: str) -> list[Any]:
    named = [name for name in builtin_names() if name.startswith(typed)]
    return named or [CompletionItem(typed, "file")]


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object alone.")
reading = of(
    Data,
    "source label_column label_separator text_columns sheet encoding",
    label_separator="MARK",
    source={"spellings": ["--data"], "metavar": "FILE|FOLDER|hf:NAME"},
)
task = of(Data, "task", task={"metavar": "NAME|FILE", "shell_complete": _tasks})
scoring = of(Data, "max_test metrics", metrics={"spellings": ["--metric"]})
data = group(
    task,
    reading,
    of(Data, "test k total", k={"type": str, "metavar": "N|all", "callback": _count_or_all}),
    scoring,
    of(Data, "shuffle_choices"),
)
unlabeled = of(Data, "unlabeled")
prompts = of(Prompts, pattern="NAME|N", multi_token="RULE")
training = of(
    Training,
    "updates learning_rate batch_size accumulation gradient_checkpointing lora precision "
    "train_embeddings",
    lora={"is_flag": False, "flag_value": LORA_RANK, "metavar": "[RANK]"},
)
run = group(
    click.option("--seed", type=int, help=f"Seeds all randomness.  [default: {DEFAULT_SEED}]"),
    of(Run, "seeds effort out overwrite", out="FOLDER"),
    as_json,
)
SERVER = "endpoint max_calls concurrency api_key_env timeout"
SERVER_VALUES = {"endpoint": "URL", "api_key_env": "NAME", "timeout": "SECONDS"}
running = of(Model, f"dtype device_map max_length chat system {SERVER}", **SERVER_VALUES)


def model(default: str | None = DEFAULT_MODEL) -> Decorator:
    named = {"spellings": ["--model"], "metavar": NAME_OR_FOLDER, "default": default}
    return group(of(Model, "name", name=named), running)


def typed(flags: dict[str, Any], names: str) -> dict[str, Any]:
    """Those of the named flags that the user typed, as a function's keyword arguments."""
    return {name: flags[name] for name in names.split() if flags[name] is not None}


def build(options_class: type[T], flags: dict[str, Any]) -> T:
    """An options dataclass from the flags that share its fields' names."""
    names = [field.name for field in fields(options_class)]  # type: ignore[arg-type]
    return options_class(**{name: flags[name] for name in names if flags.get(name) is not None})


def build_run(flags: dict[str, Any]) -> Run:
    if flags["seeds"] is None:
        return build(Run, {**flags, "seeds": flags["seed"]})
    if flags["seed"] is not None:
        raise InputError("Give --seed or --seeds, not both.")
    return build(Run, flags)


def build_inputs(flags: dict[str, Any]) -> tuple[Data, Prompts, Model]:
    return build(Data, flags), build(Prompts, flags), build(Model, flags)
