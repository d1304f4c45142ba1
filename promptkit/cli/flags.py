"""Flags that mean the same in every command, and the options objects that they become."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import click

from promptkit.errors import InputError
from promptkit.models.options import DEFAULT_MODEL, DTYPES, SIDES, Model
from promptkit.runs.options import DEFAULT_SEED, EFFORTS, Run
from promptkit.training.options import BATCH_SIZE, LORA_RANK, PRECISIONS

T = TypeVar("T")
Decorator = Callable[[Any], Any]


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _names(context: Any, parameter: Any, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in given for name in value.split(",") if name.strip())


def _count_or_all(context: Any, parameter: Any, given: str | None) -> int | str | None:
    if given is None or given.lower() == "all":
        return given and "all"
    return click.INT(given, parameter, context)


def numbers(kind: type) -> Callable[[Any, Any, str | None], Any]:
    def parse(context: Any, parameter: Any, given: str | None) -> Any:
        try:
            return given and tuple(kind(number) for number in given.split(","))
        except ValueError:
            raise click.BadParameter(f"give {kind.__name__}s with commas between.") from None

    return parse


def option(*spellings: str, **settings: Any) -> Decorator:
    """A flag that may name a file or folder is completed as one by the shell."""
    if any(kind in settings.get("metavar", "") for kind in ("FILE", "FOLDER", "RUN")):
        settings.setdefault("type", click.Path(readable=False))
    return click.option(*spellings, **settings)


def _tasks(context: Any, parameter: Any, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from promptkit.prompts.task import builtin_names

    named = [name for name in builtin_names() if name.startswith(typed)]
    return named or [CompletionItem(typed, "file")]


as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
reading = group(
    option("--data", "source", metavar="FILE|FOLDER|hf:NAME", help="The rows."),
    option("--label-column", metavar="NAME", help="Overrides the guess."),
    option(
        "--text-columns", metavar="A,B", multiple=True, callback=_names, help="Overrides the guess."
    ),
    option("--sheet", metavar="NAME", help="The sheet of an Excel file."),
    option("--encoding", metavar="NAME", help="For text not in UTF-8, UTF-16 or Windows-1252."),
)
task = option(
    "--task", metavar="NAME|FILE", shell_complete=_tasks, help="A built-in task or a YAML file."
)
scoring = group(
    option("--max-test", type=int, metavar="N", help="Score a seeded sample of N test rows."),
    option("--metric", "metrics", metavar="NAME", multiple=True, callback=_names,
           help="Another metric: a built-in one or an `evaluate` module."),
)  # fmt: skip
data = group(
    task,
    reading,
    option("--test", metavar="FILE", help="Test rows, in a file of their own."),
    option(
        "--k",
        metavar="N|all",
        callback=_count_or_all,
        help="Labelled rows a class.  [default: 16 if built in, else all]",
    ),
    option("--total", type=int, metavar="N", help="Labelled rows in all, in place of --k."),
    scoring,
    option("--shuffle-choices", is_flag=True, help="Reorder each row's own candidates."),
)
unlabeled = option(
    "--unlabeled", metavar="FILE", help="Unlabelled rows.  [default: those not drawn]"
)
pvps = option("--pvps", metavar="FILE", help="A YAML file, a search's folder, or file.py:Class.")
prompts = group(
    option("--template", help="Such as '{text} It was {mask}.'"),
    option("--label-words", help="Such as 'negative=terrible|bad,positive=great'."),
    pvps,
    option("--pattern", metavar="NAME|N", help="Use only this PVP, or these: pet-0,pet-2."),
    option("--top", type=int, metavar="N", help="Use the first N PVPs."),
    option(
        "--multi-token",
        metavar="RULE",
        help="mean, sum, first, max-first or left-to-right.  [default: the PVP's, or mean]",
    ),
)
training = group(
    option("--updates", type=int, help="Optimiser steps.  [default: by --effort]"),
    option("--learning-rate", type=float, help="[default: by --effort]"),
    option(
        "--batch-size",
        type=int,
        help=f"Rows an update, over all passes and processes.  [default: {BATCH_SIZE}]",
    ),
    option("--accumulation", type=int, metavar="N", help="Split each update into N passes."),
    option("--gradient-checkpointing", is_flag=True, help="Save memory by recomputing."),
    option(
        "--lora",
        type=int,
        is_flag=False,
        flag_value=LORA_RANK,
        metavar="[RANK]",
        help=f"Train adapters, of rank {LORA_RANK} unless given.",
    ),
    option("--precision", type=click.Choice(PRECISIONS), help="[default: bfloat16 on a GPU]"),
    option("--train-embeddings", is_flag=True, help="Also tune the embeddings and LM head."),
)
criterion = option("--criterion", metavar="cv|mdl|loo|conservative", help="[default: cv]")
output = option("--output", metavar="FILE", help="Write the rows with their predictions.")
seed = option("--seed", type=int, help=f"Seeds all randomness.  [default: {DEFAULT_SEED}]")
run = group(
    seed,
    option(
        "--seeds",
        metavar="13,21,42",
        callback=numbers(int),
        help="Repeat, and report the mean and s.d.",
    ),
    option("--effort", type=click.Choice(list(EFFORTS)), default=Run.effort, show_default=True),
    option("--out", metavar="FOLDER", help="The run folder.  [default: one under runs/]"),
    option("--overwrite", is_flag=True, help="Start again in a folder that holds a run."),
    as_json,
)


running = group(
    option("--dtype", type=click.Choice(DTYPES), default=Model.dtype, show_default=True),
    option("--device-map", metavar="MAP", help="Spread a large model over devices: auto."),
    option("--max-length", type=int, metavar="N", help="Tokens an input.  [default: 512]"),
    option("--chat", is_flag=True, help="Ask in the user's turn of the chat template."),
)
tap = group(
    option("--side", type=click.Choice(SIDES), help="Of a seq2seq model.  [default: encoder]"),
    option("--position", metavar="last|word|first|mean|N", help="Token to read.  [default: last]"),
    option("--append-eos", is_flag=True, help="End a causal model's statements with end-of-text."),
)


def names(*spellings: str, help: str) -> Decorator:
    return option(*spellings, metavar="A,B", multiple=True, callback=_names, help=help)


def model(default: str = DEFAULT_MODEL) -> Decorator:
    named = option("--model", "name", default=default, show_default=True, metavar="NAME|FOLDER")
    return group(named, running)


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


def build_inputs(flags: dict[str, Any]) -> tuple[Any, Any, Model]:
    from promptkit.data.corpus import Data
    from promptkit.prompts.options import Prompts

    return build(Data, flags), build(Prompts, flags), build(Model, flags)
