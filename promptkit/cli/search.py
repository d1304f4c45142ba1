"""Commands that find and rank PVPs."""

from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_GENERATOR
from promptkit.runs.results import Result


@click.command("search-templates")
@flags.data
@flags.prompts
@flags.model()
@click.option("--generator", metavar="NAME|FOLDER", help=f"[default: {DEFAULT_GENERATOR}]")
@click.option("--beams", type=int, help="Templates to propose.  [default: by --effort]")
@click.option("--finalists", type=int, help="Templates to fine-tune.  [default: by --effort]")
@flags.criterion
@flags.run
def search_templates(**given: Any) -> None:
    """Have T5 propose templates, and rank them from the few labels."""

    def call() -> Result:
        search, run = flags.build(promptkit.TemplateSearch, given), flags.build_run(given)
        return promptkit.search_templates(*flags.build_inputs(given), search=search, run=run)

    respond(given, call, printing.ranking)


COMMANDS = (search_templates,)
