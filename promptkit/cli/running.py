"""What surrounds every command: clean stdout, and one message for a mistake."""

import inspect
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import wraps
from typing import Any

import click
import cloup
from docstring_parser import google

from promptkit.cli.allocator import keep_freed_memory
from promptkit.cli.flags import Flags
from promptkit.errors import MEMORY_ADVICE, InputError, is_out_of_memory
from promptkit.feedback import command_output, print_warnings
from promptkit.json_types import JsonObject
from promptkit.models.processes import is_first
from promptkit.prompts import facts
from promptkit.runs.folder import checking_identity
from promptkit.runs.results import Result

Output = tuple[Result, Iterable[str]]
"""What a command returns: its result for `--json`, and the lines to print otherwise."""
Handler = Callable[[Flags], Output]

_CALLS = "Calls: {made:,} made, {cached:,} reused. Tokens: {tokens_in:,} in, {tokens_out:,} out."
_UNUSED_METRIC = "--metric had no effect: the result has no test scores to add it to."


class Mistake(click.ClickException):
    exit_code = 2


def command(api: Callable[..., Any], example: str) -> Callable[[Handler], click.Command]:
    """Make a command of a function's name. Its help is the summary of `api`, and the `example`."""
    summary = google.parse(inspect.getdoc(api)).short_description

    def decorate(function: Handler) -> click.Command:
        name = function.__name__.replace("_", "-")

        @cloup.command(name, help=summary, epilog=f"\b\nExample:\n  promptkit {example}")
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object alone.")
        @wraps(function)  # This also carries over the flags that have been declared on it.
        def callback(**_: Any) -> None:
            _run(function, Flags(click.get_current_context()))

        return callback

    return decorate


def checking_test_flags(flags: Flags) -> AbstractContextManager[Callable[[JsonObject], None]]:
    """Refuse the flags for scoring if the data turns out to have no test split."""

    def check(identity: JsonObject) -> None:
        # LAMA's facts need no test split, since they are tested on the rows that were not drawn.
        if "test" not in identity["data"]["sha256"] and identity["task"]["name"] != facts.TASK.name:
            flags.refuse(
                "max_test", "metrics", because="there are no test rows", or_else="add --test"
            )

    return checking_identity(check)


def ignoring_effort(flags: Flags, result: Result) -> Result:
    """Warn of an unused `--effort`. It cannot be refused, as it names runs that are stored."""
    warning = "--effort had no effect: this command does the same work at every effort."
    return replace(result, warnings=[*result.warnings, warning]) if flags["effort"] else result


def _run(function: Handler, flags: Flags) -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A cp1252 console cannot show every text.
        sys.stdout.reconfigure(errors="backslashreplace")
    with command_output() if is_first() else nullcontext():
        # Other libraries print, and stdout is for the result alone.
        with _without_tracebacks(), redirect_stdout(sys.stderr):
            if "endpoint" in flags.values and not flags.values.get("generator_endpoint"):
                # `optimize` counts and caps a local model's calls too.
                cap = () if "generator_endpoint" in flags.values else ("max_calls",)
                flags.refuse_without("endpoint", *cap, "concurrency", "api_key_env", "timeout")
            result, lines = function(flags)
        if "metrics" in flags.typed and not (result.metrics or result.estimate):
            result = replace(result, warnings=[*result.warnings, _UNUSED_METRIC])
        if not is_first():
            return
        if flags["as_json"]:
            sys.stdout.writelines(_json_pieces(result))
            return
        for line in lines:
            click.echo(line)
        if calls := (result.details or {}).get("calls"):
            click.echo(_CALLS.format(**calls))
        print_warnings(result.warnings)


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """End with one message on any error that is not a bug."""
    try:
        yield
    except InputError as error:
        raise Mistake(str(error)) from error
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes from the last finished trial.", err=True)
        sys.exit(130)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        raise Mistake(message) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise Mistake(f"Out of memory. {MEMORY_ADVICE}") from error


def _json_pieces(result: Result) -> Iterator[str]:
    """The result as one JSON object, in pieces, since its predictions may not fit in memory."""
    rest = json.dumps(replace(result, predictions=None).to_dict(), default=str)
    if result.predictions is not None:
        yield f'{rest[:-1]}, "predictions": ['
        for number, prediction in enumerate(result.predictions):
            yield ", " * bool(number) + json.dumps(prediction, default=str)
        rest = "]}"
    yield rest + "\n"
