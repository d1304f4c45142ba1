"""What surrounds every command: clean stdout, and one message for a mistake."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import Any

import click

from promptkit.errors import InputError
from promptkit.feedback import command_output
from promptkit.runs.results import Result


class Mistake(click.ClickException):
    exit_code = 2


def respond(
    flags: dict[str, Any], call: Callable[[], Result], show: Callable[[Result], Iterable[str]]
) -> None:
    try:
        # Other libraries print, and stdout is for the result alone.
        with redirect_stdout(sys.stderr), command_output():
            result = call()
    except InputError as error:
        raise Mistake(str(error)) from error
    except OSError as error:
        raise Mistake(
            f"{error.filename}: {error.strerror}." if error.filename else str(error)
        ) from error
    if flags["as_json"]:
        click.echo(json.dumps(result.to_dict(), default=str))
        return
    for line in show(result):
        click.echo(line)
    for sentence in result.warnings:
        click.echo(f"Warning: {sentence}", err=True)
