"""What every options class is made of: choices, defaults that may improve, and amounts of work.

An option is a field of a frozen dataclass, or an argument of a command's function. Its help is its
entry under `Args` in the docstring, and its flag is made from the two.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import yaml

from promptkit.errors import require_choice
from promptkit.feedback import Tally

EFFORTS = ("quick", "standard", "paper")


class Default(str):
    """A value that the user left to us. It equals the plain string, and can be told from it."""


# Left alone, PyYAML refuses or tags a subclass of str, such as those in a user's `Result`.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(Default, yaml.representer.SafeRepresenter.represent_str)
    _dumper.add_representer(Tally, yaml.representer.SafeRepresenter.represent_str)


def one_of(*names: str, default: str | None = None) -> Any:
    """A field that takes one of `names`, by default the first. `check_choices` enforces that."""
    return field(default=Default(default or names[0]), metadata={"choices": names})


def check_choices(options: Any) -> None:
    for own in fields(options):
        if "choices" in own.metadata:
            require_choice(own.name, getattr(options, own.name), own.metadata["choices"])


def by_effort(quick: Any, standard: Any, paper: Any) -> Any:
    """A field of an `Effort`, with its value at each `--effort`."""
    return field(default=standard, metadata={"quick": quick, "standard": standard, "paper": paper})


@dataclass(frozen=True)
class Effort:
    """A method's amounts of work. They are never seconds, so no result depends on the machine."""

    version: int = 1
    """A method raises this when the trials of its earlier version can no longer be resumed."""
    published: bool = by_effort(False, False, True)
    """Whether to follow the paper's own protocol."""

    @classmethod
    def at(cls, effort: str, **given: Any) -> Self:
        """The amounts for one of `EFFORTS`, with any that the user gave."""
        presets = {own.name: own.metadata[effort] for own in fields(cls) if own.metadata}
        return cls(**presets).but(**given)

    def but(self, **given: Any) -> Self:
        """A copy with these amounts. None leaves one as it is."""
        return replace(self, **{name: own for name, own in given.items() if own is not None})
