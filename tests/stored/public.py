"""The names that the user docs show. `python -m tests.stored.public` writes them to public.txt.

The docs refer to `help()` for a name's arguments and to `--help` for a command's flags, so those
are all included.
"""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import click

import promptkit
from promptkit import pvps
from promptkit.cli.main import main
from promptkit.prompts.example import Example

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("public.txt")
PAGES = [ROOT / "README.md", *(p for p in ROOT.glob("docs/*/*.md") if p.stem != "architecture")]
DOCS = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
SUBCLASS_DOCS = re.findall(r"^## Subclasses\n(.*?)^## ", DOCS, re.S | re.M)[0]


def is_shown(member, docs=DOCS):
    """Whether the docs have the name after a dot, in a call, in backquotes or being assigned."""
    pattern = rf"\.{member}\b|\b{member}\(|`{member}`|\b{member} = "
    return not member.startswith("_") and re.search(pattern, docs)


def arguments(function):
    """Each as POSITION:NAME=, with no position if keyword-only, and no = if it is required."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        prefix = f"{position}:" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{prefix}{parameter.name}{'' if parameter.default is parameter.empty else '='}"


def python_names():
    for name in promptkit.__all__:
        value = getattr(promptkit, name)
        yield name, () if value is promptkit.InputError else arguments(value)
    for name in (
        "ContrastProbe",
        "PVP",
        "PVPCollator",
        "PromptClassifier",
        "Result",
        "Study",
        "Task",
    ):
        for method, function in inspect.getmembers(getattr(promptkit, name), inspect.isroutine):
            is_ours = "promptkit" in (getattr(function, "__module__", "") or "")
            # Of a task and a study, the docs show no method but `load`.
            if is_ours and is_shown(method) and (name not in ("Study", "Task") or method == "load"):
                yield f"{name}.{method}", arguments(function)
    for name, value in vars(pvps).items():
        if inspect.isclass(value) and issubclass(value, promptkit.PVP) and hasattr(value, "TASK"):
            yield f"pvps.{name}", [*arguments(value), f"TASK:{value.TASK}"]
    # What a PVP subclass may set or read, and the row that it is handed.
    for name, value in {"PVP": promptkit.PVP, "example": Example({}, ())}.items():
        yield f"{name} attributes", [key for key in dir(value) if is_shown(key, SUBCLASS_DOCS)]


def flags(command, name="promptkit"):
    for parameter in command.params:
        choices = getattr(parameter.type, "choices", ())
        yield name, [*parameter.opts, *parameter.secondary_opts]
        yield name, [f"{parameter.opts[0]}={choice}" for choice in choices]
    for word, subcommand in command.commands.items() if isinstance(command, click.Group) else ():
        yield from flags(subcommand, f"{name} {word}")


def lines():
    members = defaultdict(list)
    for owner, names in [*python_names(), *flags(main)]:
        members[owner] += names
    return [" ".join([owner, "|", *names]) for owner, names in members.items()]


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(lines()) + "\n")
