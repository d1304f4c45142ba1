"""What surrounds every command: clean stdout, and one message for a mistake."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stdout
from typing import Any

import click

from promptkit.errors import InputError
from promptkit.feedback import command_output
from promptkit.models.processes import is_first
from promptkit.runs.results import Result


class Mistake(click.ClickException):
    exit_code = 2


def respond(
    flags: dict[str, Any], call: Callable[[], Result], show: Callable[[Result], Iterable[str]]
) -> None:
    try:
        # Other libraries print, and stdout is for the result alone.
        with redirect_stdout(sys.stderr), command_output() if is_first() else nullcontext():
            result = call()
    except InputError as error:
        raise Mistake(str(error)) from error
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes from the last finished trial.", err=True)
        sys.exit(130)
    except OSError as error:
        raise Mistake(
            f"{error.filename}: {error.strerror}." if error.filename else str(error)
        ) from error
    if not is_first():
        return
    if flags["as_json"]:
        click.echo(json.dumps(result.to_dict(), default=str))
        return
    for line in show(result):
        click.echo(line)
    for sentence in result.warnings:
        click.echo(f"Warning: {sentence}", err=True)
