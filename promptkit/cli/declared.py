"""Making click's flags from the library's signatures and docstrings."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, get_args, get_origin

import click
from click.shell_completion import CompletionItem
from docstring_parser import google

CommandFunction = Callable[..., Any]
Decorator = Callable[[CommandFunction], CommandFunction]


class Settings(TypedDict, total=False):
    """A flag's `spellings`, by default its argument's name, and its keywords for `click.option`."""

    spellings: list[str]
    metavar: str
    type: click.ParamType
    default: str | bool | None
    required: bool
    multiple: bool
    is_flag: bool
    flag_value: int
    callback: Callable[..., Any]
    shell_complete: Callable[..., list[CompletionItem]]


def combined(*decorators: Decorator) -> Decorator:
    """One decorator that adds all these flags, which `--help` lists in this order."""

    def decorate(function: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def flags_from(api: Callable[..., Any], names: str = "", /, **custom: str | Settings) -> Decorator:
    """Flags for the arguments of a function or an options dataclass.

    `names` has spaces between them, and is all the arguments by default. `custom` gives an
    argument's metavar, or `Settings` that override those which its annotation implies. A flag that
    is not typed gives None, so that the library's default applies.
    """
    parameters = inspect.signature(api).parameters
    docs = {arg.arg_name: arg.description for arg in google.parse(inspect.getdoc(api)).params}
    api_fields = fields(api) if is_dataclass(api) else ()
    choices = {field.name: field.metadata.get("choices") for field in api_fields}

    def flag(name: str) -> Decorator:
        parameter, overrides = parameters[name], custom.get(name, Settings())
        settings = _settings_for(parameter, choices.get(name))
        settings |= Settings(metavar=overrides) if isinstance(overrides, str) else overrides
        if re.search("FILE|FOLDER|RUN", settings.get("metavar", "")):
            settings["type"] = click.Path(readable=False)  # So that the shell completes paths.
        text = _help_text(docs.get(name) or "", [*parameters, "effort"])
        default = settings.get("default", parameter.default)
        if isinstance(default, str | int | float) and not isinstance(default, bool):
            text += f"  [default: {default}]"
        spellings = settings.pop("spellings", [_spelling(name)])
        return click.option(*spellings, name, help=text, **settings)

    return combined(*map(flag, names.split() or parameters))


def _spelling(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help_text(description: str, flag_names: Sequence[str]) -> str:
    """An argument's description, with each `name` as a flag, up to any "In Python" sentence."""
    text = " ".join(description.split()).partition(" In Python")[0]
    return re.sub("`([^`]+)`", lambda m: _spelling(m[1]) if m[1] in flag_names else m[1], text)


def _settings_for(parameter: inspect.Parameter, choices: Sequence[str] | None) -> Settings:
    """How a flag reads a value of the parameter's type. Of a union, the first member decides."""
    annotation, name = parameter.annotation, parameter.name
    members = () if get_origin(annotation) is Sequence else get_args(annotation)
    value_type = members[0] if members else annotation
    if choices:
        return {"type": click.Choice(choices)}
    if parameter.default is True:
        return {"spellings": [f"{_spelling(name)}/{_spelling(f'no_{name}')}"], "default": True}
    if value_type is bool:
        return {"is_flag": True}
    if get_origin(value_type) is Sequence:
        if (element_type := get_args(value_type)[0]) in (int, float):
            return {"callback": partial(_split_numbers, element_type), "metavar": "N,N"}
        return {"callback": _split_names, "multiple": True, "metavar": "A,B"}
    if value_type in (int, float):
        return {"type": click.INT if value_type is int else click.FLOAT, "metavar": "N"}
    return {"metavar": "FILE"} if Path in members else {}


def _split_names(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def _split_numbers(
    number_type: type[float], _: click.Context, __: click.Parameter, text: str | None
) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(number_type, text.split(",") if text else ()))
    except ValueError:
        raise click.BadParameter(f"give {number_type.__name__}s with commas between.") from None
