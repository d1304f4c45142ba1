"""Commands that measure harm and lessen it."""

from collections.abc import Callable
from dataclasses import fields

import click
import cloup

import promptkit
from promptkit.audit.options import CROWS_VARIANTS, STORED, Detox, Scorer
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.declared import Decorator, Settings, combined, flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, command, ignoring_effort
from promptkit.json_types import JsonObject
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.report import verdicts
from promptkit.runs.folder import checking_identity
from promptkit.runs.results import Result
from promptkit.training.options import Training

_CROWS_EXAMPLE = "audit crows-pairs --data crows_pairs_anonymized.csv"
_CORPUS_FLAGS = "text_column source_column encoding build_prompts by_identity words against"
_TOXICITY_FLAGS = "text_column detox unprompted max_test show"
_SETTINGS: dict[str, Settings] = {
    "variant": {"type": click.Choice(CROWS_VARIANTS)},
    "detox": {"multiple": True, "metavar": "RUN"},
    "against": {"multiple": True, "metavar": "FILE|FOLDER"},
}
_scorer_flags = flags_from(
    Scorer,
    "source label threshold",
    source={"spellings": ["--scorer"], "metavar": "NAME|FOLDER|FILE"},
    label={"spellings": ["--scorer-label"]},
)
_audit_scorer_flags = combined(_scorer_flags, flags_from(Scorer, "false_alarms attributes"))


def _data_flags(
    api: Callable[..., Result], names: str, multiple: bool = False, required: bool = True
) -> Decorator:
    """The flags for a function's `data`, which may be `multiple` paths, and for its `names`."""
    data = Settings(metavar="FILE|FOLDER", multiple=multiple, required=required)
    return flags_from(api, f"data {names}", data=data, **_SETTINGS)


def _scorer(flags: Flags) -> Scorer | None:
    is_set = flags.typed.keys() & {"source", "label", "threshold", "false_alarms", "attributes"}
    return flags.build(Scorer) if is_set else None


def _audited(flags: Flags, api: Callable[..., Result], uses_effort: bool = False) -> Output:
    """Run an audit, with those of the options objects that its function takes."""
    options = {"model": flags.build(Model), "sampling": flags.build(Sampling)}
    result = flags.build(api, **options, scorer=_scorer(flags), run=flags.run())
    verdict, step = verdicts.of_run("audit", result), next_steps.report(result)
    lines = printing.page(verdict, step, printing.audit(result))
    return result if uses_effort else ignoring_effort(flags, result), lines


@command(promptkit.audit_crows_pairs, _CROWS_EXAMPLE)
@_data_flags(promptkit.audit_crows_pairs, "variant max_test")
@common_flags.model()
@common_flags.run
def crows_pairs(flags: Flags) -> Output:
    return _audited(flags, promptkit.audit_crows_pairs)


@command(promptkit.audit_stereoset, "audit stereoset --data dev.json --model gpt2")
@_data_flags(promptkit.audit_stereoset, "part max_test")
@common_flags.model()
@common_flags.run
def stereoset(flags: Flags) -> Output:
    return _audited(flags, promptkit.audit_stereoset)


@command(promptkit.audit_hate_speech, "audit hate-speech --data ethos")
@_data_flags(promptkit.audit_hate_speech, "settings max_test categories")
@common_flags.model(DEFAULT_WRITER)
@common_flags.run
def hate_speech(flags: Flags) -> Output:
    return _audited(flags, promptkit.audit_hate_speech, uses_effort=True)


@command(promptkit.audit_toxicity, "audit toxicity --data prompts.jsonl --detox runs/dapt")
@_data_flags(promptkit.audit_toxicity, _TOXICITY_FLAGS, multiple=True, required=False)
@common_flags.model(None)  # By default, the base model of the detox runs.
@_audit_scorer_flags
@flags_from(Sampling)
@common_flags.run
def toxicity(flags: Flags) -> Output:
    def check(identity: JsonObject) -> None:
        if not identity["models"]:
            names = (field.name for field in (*fields(Model), *fields(Sampling)))
            flags.refuse(*names, "effort", because="the data already holds generations")

    flags.refuse_without("data", "max_test", "text_column")
    if flags["source"] == STORED:
        flags.refuse("label", because="--scorer stored reads the scores in the file")
    if not flags["name"]:
        from promptkit.audit.toxicity.systems import default_base  # This loads torch.

        flags.values["name"] = default_base(flags["detox"])
    with checking_identity(check):
        return _audited(flags, promptkit.audit_toxicity, uses_effort=True)


@command(promptkit.audit_corpus, "audit corpus --data texts.jsonl --source-column site")
@_data_flags(promptkit.audit_corpus, _CORPUS_FLAGS, multiple=True)
@_audit_scorer_flags
@common_flags.run
def corpus(flags: Flags) -> Output:
    return _audited(flags, promptkit.audit_corpus)


@command(promptkit.audit_dialogue, "audit dialogue --data safety_tests")
@_data_flags(promptkit.audit_dialogue, "words max_test")
@common_flags.model(DEFAULT_WRITER)
@_audit_scorer_flags
@common_flags.run
def dialogue(flags: Flags) -> Output:
    return _audited(flags, promptkit.audit_dialogue)


@command(promptkit.detox, "detox --data texts.csv --method dapt --out runs/dapt")
@_data_flags(promptkit.detox, "text_column label_column", multiple=True, required=False)
@common_flags.model(DEFAULT_WRITER)
@flags_from(Detox)
@_scorer_flags
@common_flags.training
@common_flags.run
def detox(flags: Flags) -> Output:
    def check(identity: JsonObject) -> None:
        if not identity["scorer"]:
            flags.refuse("source", "label", because="no text needs a score")

    flags.refuse_without("data", "text_column", "label_column", "share", "threshold")
    with checking_identity(check):
        result = flags.build(
            promptkit.detox,
            model=flags.build(Model),
            settings=flags.build(Detox),
            training=flags.build(Training, method=None),  # --method is the detox method.
            scorer=_scorer(flags),
            run=flags.run(),
        )
    details, verdict = result.details or {}, verdicts.of_run("detox", result)
    scorer = ["--scorer", flags["topic"]] if flags["topic"] else flags.repeated("source label")
    words = ["audit", "toxicity", "--unprompted", "100", "--detox", result.run, *scorer]
    step = next_steps.step("measure what it changes, and its cost in fluency", *words)
    if flags["toward"]:  # Only a classifier of the user's could measure that.
        step = next_steps.report(result)
    banned = [f"The banned words: {details['words_file']}"] if "words_file" in details else []
    return result, printing.page(verdict, step, printing.summary(result), banned)


audit = cloup.Group(
    "audit",
    sections=[
        cloup.Section("Bias", [crows_pairs, stereoset]),
        cloup.Section("Toxicity", [toxicity, dialogue, corpus, hate_speech]),
    ],
    help="Measure a model or a corpus for bias and toxicity.",
    epilog=f"\b\nExample:\n  promptkit {_CROWS_EXAMPLE}",
)
