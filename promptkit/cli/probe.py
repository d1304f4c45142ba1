"""Commands that probe hidden states."""

from collections.abc import Iterator
from typing import Any

import click
from click.core import ParameterSource

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.methods.ccs.options import SIGNS, Probing
from promptkit.models.options import DEFAULT_PROBE_MODEL, SIDES
from promptkit.runs.results import Result

_RUN_FLAGS = ("file", "seed", "seeds", "effort", "out", "overwrite", "as_json")

probing = of(
    Probing,
    "pairs normalisation start sign contrast balance side position append_eos nli cache",
    sign={"type": click.Choice(SIGNS)},
    side={"type": click.Choice(SIDES)},
    normalisation={"default": None},
    start={"default": None},
    nli=flags.NAME_OR_FOLDER,
    cache="FOLDER",
)


@command("ccs", promptkit.ccs, "ccs --task sst2 --k 16")
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model(DEFAULT_PROBE_MODEL)
@of(Probing, "method layers criterion", layers={"spellings": ["--layers", "--layer"]})
@probing
@of(promptkit.ccs, "output")
@flags.run
def ccs(**given: Any) -> None:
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


@command(
    "ccs-study",
    promptkit.ccs_study,
    "ccs-study study.yaml --max-test 200  # Flags override the file.",
)
@click.argument("file", type=click.Path(), required=False)
@of(
    promptkit.Study,
    "models tasks data k max_test top methods analyses layer control_templates prefix appendix",
    models={"spellings": ["--models", "--model"]},
    tasks={"spellings": ["--tasks", "--task"]},
    data="FOLDER",
)
@of(Probing, "layers")
@probing
@flags.running
@flags.run
def ccs_study(**given: Any) -> None:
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
