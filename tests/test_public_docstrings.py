"""Every public name explains itself, its example runs, and the reference agrees with it."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from docstring_parser import google

import promptkit
from promptkit.cli.main import main
from tests import stored

PUBLIC = {name: getattr(promptkit, name) for name in promptkit.__all__}
REFERENCE = (Path(__file__).parents[1] / "docs" / "reference" / "api.md").read_text()


def arguments(value):
    return [] if value is promptkit.InputError else list(inspect.signature(value).parameters)


def commands(group=main):
    for command in group.commands.values():
        yield command
        yield from commands(command) if isinstance(command, click.Group) else ()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_each_argument_and_an_example_that_runs(name, stand_ins):
    value, parsed = PUBLIC[name], google.parse(inspect.getdoc(PUBLIC[name]))
    documented = [arg.arg_name for arg in parsed.params if arg.args[0] == "param"]
    assert documented == arguments(value)
    assert parsed.returns or inspect.isclass(value)
    stored.write_data()
    shutil.copy("demo/test.csv", "reviews.csv")
    Path("unlabelled.csv").write_text("text\nThe soup was cold.\nA fine film.\n")
    example = doctest.DocTestParser().get_doctest(value.__doc__, dict(PUBLIC), name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_gives_each_names_summary(name):
    summary = google.parse(inspect.getdoc(PUBLIC[name])).short_description
    assert f"| `{name}` | {summary} |" in REFERENCE


@pytest.mark.parametrize("command", list(commands()), ids=lambda command: command.name)
def test_help_explains_each_flag_and_ends_with_an_example_that_parses(cli, command):
    flags = [flag for flag in command.params if isinstance(flag, click.Option)]
    assert all(re.match(r"[^ \[]", flag.help or "") for flag in flags)
    words, parser = shlex.split(command.epilog.splitlines()[-1], comments=True)[1:], main
    assert command.name in words
    while isinstance(parser, click.Group):
        parser = parser.commands[words.pop(0)]
    parser.make_context("promptkit", words)
