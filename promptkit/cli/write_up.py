"""Commands that write finished runs up."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.cli import flags
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.runs.results import Result


@click.command()
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@option(
    "--table",
    type=click.Choice(["csv", "latex"]),
    help="Print a table over seeds, in place of a page.",
)
@option("--output", metavar="FILE", help="[default: report.html in the first run's folder]")
@option("--overwrite", is_flag=True, help="Replace --output.")
@flags.as_json
def report(**given: Any) -> None:
    """Show RUNS on one HTML page, or compare them in a table."""
    named = {name: given[name] for name in ("output", "table", "overwrite")}

    def show(result: Result) -> Iterator[str]:
        details = result.details or {}
        yield f"Wrote {details['file']}" if details["file"] else details["text"].rstrip("\n")

    respond(given, lambda: promptkit.report_runs(given["runs"], **named), show)


@click.command()
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@option("--output", metavar="FILE", help="Such as README.md.  [default: print it]")
@option("--country", metavar="CODE", help="Such as FRA, for its grid.  [default: the world's]")
@option("--watts", type=float, help="The machines' power.  [default: a rough guess]")
@option("--overwrite", is_flag=True, help="Replace --output.")
@flags.as_json
def card(**given: Any) -> None:
    """Write a model card of the first of RUNS, with the others as its audits."""
    named = {name: given[name] for name in ("output", "country", "watts", "overwrite")}

    def show(result: Result) -> Iterator[str]:
        yield f"Wrote {given['output']}" if given["output"] else (result.details or {})["card"]

    respond(given, lambda: promptkit.card(given["runs"], **named), show)


COMMANDS = (report, card)
