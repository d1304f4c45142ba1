"""What surrounds every command: clean stdout, and one message for a mistake."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from typing import Any

import click

from promptkit.cli.allocator import keep_freed_memory
from promptkit.cli.unused import unused_flags
from promptkit.errors import MEMORY_ADVICE, InputError, is_out_of_memory
from promptkit.feedback import command_output
from promptkit.models.processes import is_first
from promptkit.runs.results import Result

_CALLS = "Calls: {made:,} made, {cached:,} reused. Tokens: {tokens_in:,} in, {tokens_out:,} out."


class Mistake(click.ClickException):
    exit_code = 2


def respond(
    flags: dict[str, Any], call: Callable[[], Result], show: Callable[[Result], Iterable[str]]
) -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A cp1252 console cannot show every text.
        sys.stdout.reconfigure(errors="backslashreplace")
    voice: Any = command_output() if is_first() else nullcontext()
    try:
        # Other libraries print, and stdout is for the result alone.
        with redirect_stdout(sys.stderr), voice as said:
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
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise Mistake(f"Out of memory. {MEMORY_ADVICE}") from error
    if not is_first():
        return
    result = replace(result, warnings=[*result.warnings, *unused_flags(flags, result)])
    if flags["as_json"]:
        sys.stdout.writelines(_json_pieces(result))
        return
    for line in show(result):
        click.echo(line)
    if calls := (result.details or {}).get("calls"):
        click.echo(_CALLS.format(**calls))
    for sentence in result.warnings:
        if sentence not in said:
            click.echo(f"Warning: {sentence}", err=True)


def _json_pieces(result: Result) -> Iterator[str]:
    """One object. Its predictions may be too many to hold as one text."""
    rest = json.dumps(replace(result, predictions=None).to_dict(), default=str)
    if result.predictions is not None:
        yield f'{rest[:-1]}, "predictions": ['
        for number, prediction in enumerate(result.predictions):
            yield ", " * bool(number) + json.dumps(prediction, default=str)
        rest = "]}"
    yield rest + "\n"
