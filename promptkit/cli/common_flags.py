"""Flags that mean the same in every command."""

import click
from click.shell_completion import CompletionItem

from promptkit.cli.declared import Decorator, Settings, combined, flags_from
from promptkit.data.corpus import Data
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.prompts.options import Prompts
from promptkit.prompts.task import builtin_names
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.training.options import LORA_RANK, Training

NAME_OR_FOLDER = "NAME|FOLDER"
COLUMNS = "label_column label_separator text_columns"
READING = f"source {COLUMNS} sheet encoding"
SOURCE = Settings(spellings=["--data"], metavar="FILE|FOLDER|hf:NAME")
SERVER = "endpoint max_calls concurrency api_key_env timeout"
SERVER_METAVARS = {"endpoint": "URL", "api_key_env": "NAME", "timeout": "SECONDS"}


def _count_or_all(
    context: click.Context, flag: click.Parameter, text: str | None
) -> int | str | None:
    if text is None or text.lower() == "all":
        return text and "all"
    return click.INT(text, flag, context)


def _complete_task(_: click.Context, __: click.Parameter, prefix: str) -> list[CompletionItem]:
    names = [CompletionItem(name) for name in builtin_names() if name.startswith(prefix)]
    return names or [CompletionItem(prefix, "file")]


reading = flags_from(Data, READING, label_separator="MARK", source=SOURCE)
task = flags_from(Data, "task", task={"metavar": "NAME|FILE", "shell_complete": _complete_task})
scoring = flags_from(Data, "max_test metrics", metrics={"spellings": ["--metric"]})
data = combined(
    task,
    reading,
    flags_from(
        Data,
        "test k total",
        k={"type": click.STRING, "metavar": "N|all", "callback": _count_or_all},
    ),
    scoring,
    flags_from(Data, "shuffle_choices"),
)
unlabeled = flags_from(Data, "unlabeled")
prompts = flags_from(Prompts, pattern="NAME|N", multi_token="RULE")
training = flags_from(
    Training,
    "updates learning_rate batch_size accumulation gradient_checkpointing lora precision "
    "train_embeddings",
    lora={"is_flag": False, "flag_value": LORA_RANK, "metavar": "[RANK]"},
)
run = combined(
    click.option("--seed", type=int, help=f"Seeds all randomness.  [default: {DEFAULT_SEED}]"),
    flags_from(Run, "seeds effort out overwrite", out="FOLDER"),
)
model_settings = flags_from(
    Model, f"dtype device_map max_length chat system {SERVER}", **SERVER_METAVARS
)


def model(default: str | None = DEFAULT_MODEL, settings: Decorator = model_settings) -> Decorator:
    name = Settings(spellings=["--model"], metavar=NAME_OR_FOLDER, default=default)
    return combined(flags_from(Model, "name", name=name), settings)


def prompted_run(default_model: str = DEFAULT_MODEL) -> Decorator:
    """The flags of a command that takes a `Data`, a `Prompts`, a `Model` and a `Run`."""
    return combined(data, prompts, model(default_model), run)
