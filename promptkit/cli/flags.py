"""The flags of one command line: the options objects that they make, and refusing unused ones."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from promptkit.data.corpus import Data
from promptkit.errors import InputError, listed
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts
from promptkit.runs.options import Run

Options = TypeVar("Options")


class Flags:
    """Each flag goes by the name of the library's argument, so `--data` is `source`."""

    def __init__(self, context: click.Context) -> None:
        self.values = context.params
        self.typed = {
            parameter.name: parameter.opts[0]
            for parameter in context.command.params
            if context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
        }
        """The spelling of each flag that the user typed, by its name."""

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def arguments(self, names: str) -> dict[str, Any]:
        """Keyword arguments for those of the space-separated `names` that have a value."""
        return {name: self[name] for name in names.split() if self[name] is not None}

    def repeated(self, names: str) -> list[str]:
        """The words that give another command those of these flags that the user typed."""
        words = []
        for name in filter(self.typed.__contains__, names.split()):
            value = ",".join(self[name]) if isinstance(self[name], tuple) else self[name]
            words += [self.typed[name]] if value is True else [self.typed[name], str(value)]
        return words

    def build(self, options_class: Callable[..., Options], **overrides: Any) -> Options:
        """Call an options class or a function with the flags that share its arguments' names."""
        values, names = self.values | overrides, inspect.signature(options_class).parameters
        return options_class(
            **{name: values[name] for name in names if values.get(name) is not None}
        )

    def inputs(self) -> tuple[Data, Prompts, Model]:
        return self.build(Data), self.build(Prompts), self.build(Model)

    def run(self) -> Run:
        if self["seeds"] is None:
            return self.build(Run, seeds=self["seed"])
        if self["seed"] is not None:
            raise InputError("Give --seed or --seeds, not both.")
        return self.build(Run)

    def refuse(self, *names: str, because: str, or_else: str = "") -> None:
        """Stop if any of these flags was typed. `or_else` is another fix than dropping it."""
        if unused := listed(spelling for name, spelling in self.typed.items() if name in names):
            fix = f"Drop {unused}, or {or_else}" if or_else else f"Drop {unused}"
            raise InputError(f"{unused} would have no effect: {because}. {fix}.")

    def refuse_without(self, needed: str, *names: str) -> None:
        """Refuse these flags unless the flag that they go with has been given."""
        if not self[needed]:
            spelling = "--" + needed.replace("_", "-")
            self.refuse(*names, because=f"there is no {spelling}", or_else=f"add {spelling}")
