"""Commands that write finished runs up."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.cli import flags
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.runs.results import Result


@command("report", promptkit.report_runs, "report runs/first runs/second --table latex")
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@of(promptkit.report_runs, "table output overwrite", table={"type": click.Choice(["csv", "latex"])})
@flags.as_json
def report(**given: Any) -> None:
    named = flags.typed(given, "output table overwrite")

    def show(result: Result) -> Iterator[str]:
        details = result.details or {}
        yield f"Wrote {details['file']}" if details["file"] else details["text"].rstrip("\n")

    respond(given, lambda: promptkit.report_runs(given["runs"], **named), show)


@command("card", promptkit.card, "card runs/first runs/audit --output README.md")
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@of(promptkit.card, "output country watts overwrite", country="CODE")
@flags.as_json
def card(**given: Any) -> None:
    named = flags.typed(given, "output country watts overwrite")

    def show(result: Result) -> Iterator[str]:
        yield f"Wrote {given['output']}" if given["output"] else (result.details or {})["card"]

    respond(given, lambda: promptkit.card(given["runs"], **named), show)


COMMANDS = (report, card)
