"""Commands from the PET line of work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.errors import InputError
from promptkit.runs.results import Result
from promptkit.training.options import Training
from promptkit.training.pet.options import WEIGHTINGS, Pet


@click.command()
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model()
@option("--generations", type=int, help="Ensembles in turn; 2 or more is iPET.  [default: 1]")
@option("--repetitions", type=int, help="Models a pattern.  [default: by --effort]")
@option(
    "--weighting",
    type=click.Choice(WEIGHTINGS),
    help="By untrained accuracy, or even.  [default: wmean]",
)
@option(
    "--mlm-weight",
    type=float,
    help="The auxiliary loss's share; PET's is 1e-4.  [default: by --effort]",
)
@option("--pool", type=int, metavar="N", help="Unlabelled rows to use.  [default: by --effort]")
@option("--growth", type=float, help="Of iPET's training sets.  [default: 5]")
@option("--teacher-share", type=float, help="Of the other models, in iPET.  [default: 0.25]")
@option("--student", metavar="NAME|FOLDER", help="[default: --model]")
@option("--student-updates", type=int, help="Also the baseline's.  [default: by --effort]")
@option("--student-learning-rate", type=float, help="[default: by --effort]")
@option("--temperature", type=float, help="Of the distillation.  [default: 2]")
@option("--baseline/--no-baseline", default=True, help="Also train on the labelled rows alone.")
@option("--keep-members", is_flag=True, help="Save the last ensemble too.")
@flags.training
@flags.run
def pet(**given: Any) -> None:
    """From a few labels and many unlabelled rows to an ordinary classifier."""

    def call() -> Result:
        settings, training = flags.build(Pet, given), flags.build(Training, given)
        inputs, run = flags.build_inputs(given), flags.build_run(given)
        return promptkit.pet(*inputs, settings=settings, training=training, run=run)

    respond(given, call, _stages)


def _stages(result: Result) -> Iterator[str]:
    details = result.details or {}
    patterns = (result.chosen or {})["patterns"]
    rows = [
        [n, p["template"], printing.words(p["label_words"])[:80]] for n, p in enumerate(patterns)
    ]
    yield from printing.table(["pattern", "template", "label words"], rows)
    yield ""
    metrics, rows = list(result.metrics or ()), []
    for stage in details["stages"]:
        members = [{**m, "stage": f"  pattern {m['pattern']}"} for m in stage.get("members", [])]
        for line in (stage, *members):
            scores = [(line["metrics"] or {}).get(name) for name in metrics]
            rows.append([line["stage"], line.get("weight"), line.get("rows"), *scores])
    yield from printing.table(["stage", "weight", "rows", *metrics], rows)
    yield ""
    yield f"Unlabelled rows used: {details['unlabelled_rows']}"
    yield from printing.summary(replace(result, chosen=None))


@click.command()
@option("--curves", metavar="FILE", help="Finished curves: method, size, seed and score.")
@flags.data
@flags.prompts
@flags.model()
@option("--sizes", metavar="10,32,100", callback=flags.numbers(int), help="[default: by --effort]")
@option("--null", is_flag=True, help="Add a curve with label words that mean nothing.")
@flags.training
@flags.run
def advantage(**given: Any) -> None:
    """Measure what a prompt is worth, in labelled rows."""

    def call() -> Result:
        if given["curves"] and (given["sizes"] or given["null"]):
            raise InputError("--curves trains nothing, so it takes no --sizes or --null.")
        curves = given["curves"] or flags.build(promptkit.Curves, given)
        training, run = flags.build(Training, given), flags.build_run(given)
        return promptkit.advantage(
            *flags.build_inputs(given), curves=curves, training=training, run=run
        )

    def show(result: Result) -> Iterator[str]:
        details = result.details or {}
        for name, found in details["comparisons"].items():
            error = "" if found["error"] is None else f" ± {found['error']:,.0f}"
            bound = "" if found["window"] else " (a bound)"
            yield f"Advantage of {name}: {found['rows']:,.0f}{error} rows{bound}"
        yield f"Plot: {details['plot']}"
        yield from printing.summary(result)

    respond(given, call, show)


COMMANDS = (pet, advantage)
