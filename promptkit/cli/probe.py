"""Commands that probe hidden states."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_PROBE_MODEL
from promptkit.runs.results import Result


@click.command()
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model(DEFAULT_PROBE_MODEL)
@click.option("--pairs", type=int, help="Unlabelled rows to fit on.  [default: by --effort]")
@click.option("--criterion", metavar="cv|mdl", help="[default: cv]")
@flags.output
@flags.run
def ccs(**given: Any) -> None:
    """Find a direction for truth in hidden states, with controls."""

    def call() -> Result:
        probing, run = flags.build(promptkit.Probing, given), flags.build_run(given)
        inputs = flags.build_inputs(given)
        return promptkit.ccs(*inputs, probing=probing, output=given["output"], run=run)

    def show(result: Result) -> Iterator[str]:
        yield from printing.answers(result, given["output"], None if not result.metrics else 20)
        yield from printing.probe(result)

    respond(given, call, show)


COMMANDS = (ccs,)
