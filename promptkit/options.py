"""What every options class is made of: choices, defaults that may improve, and amounts of work.

An option is a field of a frozen dataclass, or an argument of a command's function. Its help is its
entry under `Args` in the docstring, and its flag is made from the two.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import yaml

from promptkit.errors import require_choice
from promptkit.feedback import Tally

T = TypeVar("T")
EFFORTS = ("quick", "standard", "paper")


class Default(str):
    """A string option that the user did not set. It equals the plain string but for its type."""


# Left alone, PyYAML refuses or tags a subclass of str, such as those in a user's `Result`.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(Default, yaml.representer.SafeRepresenter.represent_str)
    _dumper.add_representer(Tally, yaml.representer.SafeRepresenter.represent_str)


def one_of(*names: str, default: str | None = None) -> str:
    """A field that takes one of `names`, by default the first. `check_choices` enforces that."""
    return field(default=Default(default or names[0]), metadata={"choices": names})


def check_choices(options: Any) -> None:
    for spec in fields(options):
        if "choices" in spec.metadata:
            require_choice(spec.name, getattr(options, spec.name), spec.metadata["choices"])


def by_effort(quick: T, standard: T, paper: T) -> T:
    """A field of an `Effort`, with its value at each `--effort`."""
    return field(default=standard, metadata={"quick": quick, "standard": standard, "paper": paper})


@dataclass(frozen=True)
class Effort:
    """A method's amounts of work. They are never seconds, so no result depends on the machine."""

    version: int = 1
    """A method raises this when the trials of its earlier version can no longer be resumed."""
    published: bool = by_effort(False, False, True)
    """Whether to follow the paper's protocol."""

    @classmethod
    def at(cls, effort: str, **overrides: float | None) -> Self:
        """The amounts for one of `EFFORTS`, with the user's `overrides`."""
        presets = {spec.name: spec.metadata[effort] for spec in fields(cls) if spec.metadata}
        return cls(**presets).with_amounts(**overrides)

    def with_amounts(self, **amounts: Any) -> Self:
        """A copy with these amounts. An amount that is None is left as it was."""
        return replace(self, **{key: value for key, value in amounts.items() if value is not None})
