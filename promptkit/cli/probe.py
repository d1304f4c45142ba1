"""Commands that probe hidden states."""

from collections.abc import Iterator
from typing import Any

import click
from click.core import ParameterSource

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_PROBE_MODEL
from promptkit.probing.options import CONTRASTS, METHODS, NORMALISATIONS, SIGNS, Probing
from promptkit.runs.results import Result

_RUN_FLAGS = ("file", "seed", "seeds", "effort", "out", "overwrite", "as_json")

probing = flags.group(
    option("--pairs", type=int, help="Unlabelled rows to fit on.  [default: by --effort]"),
    option("--normalisation", type=click.Choice(NORMALISATIONS), help="[default: paper]"),
    option("--sign", type=click.Choice(SIGNS), help="[default: labels, or with none zero-shot]"),
    option("--contrast", type=click.Choice(CONTRASTS), help="one-wrong reads every label."),
    option("--balance", is_flag=True, help="Draw even classes, which reads every label."),
    flags.tap,
    option("--nli", metavar="NAME|FOLDER", help="Add an NLI model's zero-shot answers."),
    option("--cache", metavar="FOLDER", help="For states.  [default: in your cache folder]"),
)


@click.command()
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model(DEFAULT_PROBE_MODEL)
@option("--method", type=click.Choice(METHODS), help="[default: ccs]")
@option("--layers", "--layer", metavar="6,-1", callback=flags.numbers(int), help="[default: all]")
@probing
@option("--criterion", metavar="cv|mdl", help="[default: cv]")
@flags.output
@flags.run
def ccs(**given: Any) -> None:
    """Find a direction for truth in hidden states, with controls."""

    def call() -> Result:
        settings, run = flags.build(Probing, given), flags.build_run(given)
        inputs = flags.build_inputs(given)
        return promptkit.ccs(*inputs, probing=settings, output=given["output"], run=run)

    def show(result: Result) -> Iterator[str]:
        yield from printing.answers(result, given["output"], None if not result.metrics else 20)
        yield from _probe(result)

    respond(given, call, show)


def _probe(result: Result) -> Iterator[str]:
    yield from printing.summary(result)
    details = result.details or {}
    if result.controls:
        yield "Controls, accuracy on the same rows:"
        for name, accuracy in result.controls.items():
            labels = details["control_labels_used"].get(name)
            yield f"  {name} {accuracy:.4f}" + (f" ({labels} labels)" if labels else "")
    yield (
        f"Fitted on {details['pairs']} unlabelled rows. "
        f"Held-out loss {details['held_out_loss']:.3f} "
        f"(a constant probe gets {details['constant_loss']:.3f})."
    )
    if "p_value" in details:
        yield f"Permutation test of the whole choice: p = {details['p_value']:.3f}"
    if not details["found"]:
        yield "Nothing was found."


@click.command("ccs-study")
@click.argument("file", type=click.Path(), required=False)
@flags.names("--models", "--model", help=f"[default: {DEFAULT_PROBE_MODEL}]")
@flags.names("--tasks", "--task", help="Each a NAME, or NAME=DATA.  [default: demo]")
@option("--data", metavar="FOLDER", help="Holds a folder for each task.")
@option("--k", type=int, help="Labelled rows a class, for the sign.  [default: 16]")
@option("--max-test", type=int, metavar="N", help="[default: by --effort]")
@option("--top", type=int, metavar="N", help="Templates a task.  [default: by --effort]")
@flags.names("--methods", help="[default: all but ccs-mlp]")
@flags.names(
    "--analyses",
    help="Of main, transfer, layers, samples, prefix, mlm, histogram, distractor, negated.  "
    "[default: all]",
)
@option("--layer", type=int, help="For all but the sweep.  [default: -1, the last]")
@option("--layers", metavar="0,6,-1", callback=flags.numbers(int), help="To sweep.  [default: all]")
@option(
    "--control-templates",
    type=int,
    metavar="N",
    help="For the analyses that read new texts.  [default: all]",
)
@option("--prefix", metavar="TEXT", help="Your own misleading prefix.")
@probing
@flags.running
@flags.run
def ccs_study(**given: Any) -> None:
    """Run the CCS paper's analyses and its critics' controls. Flags override the YAML FILE."""
    source = click.get_current_context().get_parameter_source

    def call() -> Result:
        typed = [name for name in given if source(name) is not ParameterSource.DEFAULT]
        changes = {name: given[name] for name in typed if name not in _RUN_FLAGS}
        study = promptkit.Study.load(given["file"], **changes)
        return promptkit.ccs_study(study, run=flags.build_run(given))

    def show(result: Result) -> Iterator[str]:
        details = result.details or {}
        for name in ("summary", "evidence", "claims"):
            if details[name]:
                yield from printing.records(details[name])
                yield ""
        yield f"Labels used: {result.labels_used}"
        yield f"Tables and plots: {result.run}"

    respond(given, call, show)


COMMANDS = (ccs, ccs_study)
