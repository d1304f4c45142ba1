"""Commands that probe hidden states."""

from collections.abc import Iterator

import click

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, command
from promptkit.methods.ccs.options import SIGNS, Probing
from promptkit.models.options import DEFAULT_PROBE_MODEL, SIDES
from promptkit.report import verdicts
from promptkit.runs.results import Result

_NOT_IN_A_STUDY_FILE = ("file", "seed", "seeds", "effort", "out", "overwrite", "as_json")

_probing_flags = flags_from(
    Probing,
    "pairs normalisation start sign contrast balance side position append_eos nli cache",
    sign={"type": click.Choice(SIGNS)},
    side={"type": click.Choice(SIDES)},
    normalisation={"default": None},
    start={"default": None},
    nli=common_flags.NAME_OR_FOLDER,
    cache="FOLDER",
)


@command(promptkit.ccs, "ccs --task sst2 --k 16")
@common_flags.prompted_run(DEFAULT_PROBE_MODEL)
@common_flags.unlabeled
# The CCS paper's code spells it --layer.
@flags_from(Probing, "method layers criterion", layers={"spellings": ["--layers", "--layer"]})
@_probing_flags
@flags_from(promptkit.ccs, "output")
def ccs(flags: Flags) -> Output:
    probing, output = flags.build(Probing), flags["output"]
    if probing.method != "ccs":
        flags.refuse("start", because=f"--method {probing.method} has no starting point to choose")
    result = promptkit.ccs(*flags.inputs(), probing=probing, output=output, run=flags.run())
    found = (result.details or {})["found"]
    step = next_steps.predict(flags, result) if found and not output else next_steps.report(result)
    answered = verdicts.answered(result, output) if output else ()
    verdict = [*verdicts.of_run("ccs", result), *answered]
    return result, printing.page(verdict, step, _ccs_lines(result, output))


def _ccs_lines(result: Result, output: str | None) -> Iterator[str]:
    yield from () if output or result.metrics else printing.answers(result, limit=None)
    details = result.details or {}
    yield from printing.controls(result)
    yield f"Fitted on {details['pairs']} unlabelled rows."
    yield "Held-out loss: {held_out_loss:.3f}; a constant's: {constant_loss:.3f}".format(**details)
    if "p_value" in details:
        yield f"Permutation test of the whole choice: p = {details['p_value']:.3f}"
    if "agreement_p_value" in details:
        yield f"Agreement with the other templates' answers: p = {details['agreement_p_value']:.3f}"
    yield from printing.summary(result)


@command(promptkit.ccs_study, "ccs-study study.yaml --max-test 200  # Flags override the file.")
@click.argument("file", type=click.Path(), required=False)
@flags_from(
    promptkit.Study,
    "models tasks data k max_test top methods analyses layer control_templates prefix appendix",
    data="FOLDER",
)
@flags_from(Probing, "layers")
@_probing_flags
@common_flags.model_settings
@common_flags.run
def ccs_study(flags: Flags) -> Output:
    changes = {name: flags[name] for name in flags.typed if name not in _NOT_IN_A_STUDY_FILE}
    study = promptkit.Study.load(flags["file"], **changes)
    if analyses := set(flags["analyses"]):
        if not analyses & {"prefix", "prefix_controls"}:
            flags.refuse("prefix", because="--analyses leaves out prefix")
        if not analyses & {"layers", "sides"}:
            flags.refuse("layers", because="--analyses leaves out layers")
    result = promptkit.ccs_study(study, run=flags.run())
    verdict, step = verdicts.of_run("ccs-study", result), next_steps.report(result)
    return result, printing.page(verdict, step, _study_lines(result))


def _study_lines(result: Result) -> Iterator[str]:
    details = result.details or {}
    for name in ("claims", "summary"):
        if details[name]:
            yield from (*printing.brief(details[name]), "")
    yield f"Labels used: {result.labels_used}"
    yield f"Tables and plots: {result.run}"
