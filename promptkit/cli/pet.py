"""The `pet` and `advantage` commands."""

from collections.abc import Iterator
from dataclasses import replace

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, checking_test_flags, command
from promptkit.methods.pet.options import Pet
from promptkit.report import verdicts
from promptkit.runs.results import Result
from promptkit.training.options import Training


@command(promptkit.pet, "pet --task ag_news --total 10 --generations 3")
@common_flags.prompted_run()
@common_flags.unlabeled
@flags_from(Pet, student=common_flags.NAME_OR_FOLDER)
@common_flags.training
def pet(flags: Flags) -> Output:
    settings, training, run = flags.build(Pet), flags.build(Training), flags.run()
    with checking_test_flags(flags):
        result = promptkit.pet(*flags.inputs(), settings=settings, training=training, run=run)
    verdict, step = verdicts.of_run("pet", result), next_steps.predict(flags, result)
    return result, printing.page(verdict, step, _pet_lines(result))


def _pet_lines(result: Result) -> Iterator[str]:
    details, patterns = result.details or {}, enumerate((result.chosen or {})["patterns"])
    yield from printing.brief([{"pattern": n, "template": p["template"]} for n, p in patterns])
    if metrics := list(result.metrics or ()):
        rows = [[s["stage"], *map((s["metrics"] or {}).get, metrics)] for s in details["stages"]]
        yield from ("", *printing.table(["stage", *metrics], rows), "")
    yield f"Unlabelled rows used: {details['unlabelled_rows']}"
    yield from printing.summary(replace(result, chosen=None))


@command(promptkit.advantage, "advantage --task rte --sizes 10,32,100 --null")
@flags_from(promptkit.advantage, "curves", curves="FILE")
@common_flags.prompted_run()
@flags_from(promptkit.Curves)
@common_flags.training
def advantage(flags: Flags) -> Output:
    if flags["curves"]:
        flags.refuse("sizes", "null", "seed", "seeds", "effort", because="--curves trains nothing")
    curves, training = flags["curves"] or flags.build(promptkit.Curves), flags.build(Training)
    result = promptkit.advantage(*flags.inputs(), curves=curves, training=training, run=flags.run())
    verdict, step = verdicts.of_run("advantage", result), next_steps.report(result)
    return result, printing.page(verdict, step, _advantage_lines(result))


def _advantage_lines(result: Result) -> Iterator[str]:
    details = result.details or {}
    for name, comparison in details["comparisons"].items():
        error = "" if comparison["error"] is None else f" ± {comparison['error']:,.0f}"
        bound = "" if comparison["window"] else " (a bound)"
        yield f"Advantage of {name}: {comparison['rows']:,.0f}{error} rows{bound}"
    if "prompt 2 over head" in details["comparisons"]:
        yield "The verdict is the mean and s.d. over the prompts."
    yield f"Plot: {details['plot']}"
    yield from printing.summary(result)
