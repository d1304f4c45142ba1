"""Commands from the PET line of work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.errors import InputError
from promptkit.methods.pet.options import Pet
from promptkit.runs.results import Result
from promptkit.training.options import Training


@command("pet", promptkit.pet, "pet --task ag_news --total 10 --generations 3")
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model()
@of(Pet, student=flags.NAME_OR_FOLDER)
@flags.training
@flags.run
def pet(**given: Any) -> None:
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


@command("advantage", promptkit.advantage, "advantage --task rte --sizes 10,32,100 --null")
@of(promptkit.advantage, "curves", curves="FILE")
@flags.data
@flags.prompts
@flags.model()
@of(promptkit.Curves)
@flags.training
@flags.run
def advantage(**given: Any) -> None:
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
        if "prompt 2 over head" in details["comparisons"]:
            yield f"Mean and s.d. over prompts: {result.advantage:,.0f} ± {result.error:,.0f} rows"
        yield f"Plot: {details['plot']}"
        yield from printing.summary(result)

    respond(given, call, show)


COMMANDS = (pet, advantage)
