"""Commands and flags made from the library's own signatures and docstrings."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_origin

import click
from docstring_parser import google

Decorator = Callable[[Any], Any]


def command(name: str, function: Callable[..., Any], example: str) -> Decorator:
    """A command whose help is the summary of the library's `function`, and ends with `example`."""
    summary = google.parse(inspect.getdoc(function)).short_description
    return click.command(name, help=summary, epilog=f"\b\nExample:\n  promptkit {example}")


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def of(source: Any, names: str = "", /, **looks: str | dict[str, Any]) -> Decorator:
    """Flags for the arguments in `names`, or else for every field of an options class.

    `looks` gives an argument's metavar, or its settings for `click.option` with any `spellings`.
    A flag that is left out gives None, so that the library's own default applies.
    """
    parameters = inspect.signature(source).parameters
    helps = {own.arg_name: own.description for own in google.parse(inspect.getdoc(source)).params}
    declared = fields(source) if is_dataclass(source) else ()
    choices = {own.name: own.metadata["choices"] for own in declared if own.metadata}

    def spelt(found: re.Match[str]) -> str:
        return _flag(found[1]) if found[1] in (*parameters, "effort") else found[1]

    def one(name: str) -> Decorator:
        default, look = parameters[name].default, looks.get(name, {})
        # What follows "In Python" describes values that cannot be typed as a flag.
        said = " ".join((helps.get(name) or "").split()).split(" In Python")[0]
        said = re.sub("`([^`]+)`", spelt, said)
        settings = _kind(parameters[name].annotation, choices.get(name))
        settings |= {"metavar": look} if isinstance(look, str) else look
        shown = settings.get("default", default)
        plain = isinstance(shown, str | float) or type(shown) is int
        settings.setdefault("help", f"{said}  [default: {shown}]" if plain else said)
        spellings = settings.pop("spellings", [_flag(name)])
        if default is True:
            spellings, settings["default"] = [f"{_flag(name)}/{_flag(f'no_{name}')}"], True
        # A flag that may name a file or folder is completed as one by the shell.
        if re.search("FILE|FOLDER|RUN", settings.get("metavar", "")):
            settings["type"] = click.Path(readable=False)
        return click.option(*spellings, name, **settings)

    return group(*map(one, names.split() or parameters))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _kind(annotation: Any, choices: Sequence[str] | None) -> dict[str, Any]:
    """How a flag reads a value of this type. Of a union, the first member decides."""
    kinds = (annotation,) if get_origin(annotation) is Sequence else get_args(annotation)
    kind = kinds[0] if kinds else annotation
    if choices:
        return {"type": click.Choice(choices)}
    if kind is bool:
        return {"is_flag": True}
    if get_origin(kind) is Sequence and (item := get_args(kind)[0]) in (int, float):
        return {"callback": partial(_numbers, item), "metavar": "N,N"}
    if get_origin(kind) is Sequence:
        return {"callback": _names, "multiple": True, "metavar": "A,B"}
    if kind in (int, float):
        return {"type": kind, "metavar": "N"}
    return {"metavar": "FILE"} if Path in kinds else {}


def _names(context: Any, parameter: Any, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in given for name in value.split(",") if name.strip())


def _numbers(kind: type, context: Any, parameter: Any, given: str | None) -> Any:
    try:
        return given and tuple(kind(number) for number in given.split(","))
    except ValueError:
        raise click.BadParameter(f"give {kind.__name__}s with commas between.") from None
