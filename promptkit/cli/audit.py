"""Commands that measure harm and lessen it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields

import click

import promptkit
from promptkit.audit.options import CROWS_VARIANTS, STORED, Detox, Scorer
from promptkit.cli import common_flags, printing
from promptkit.cli.declared import Decorator, Settings, combined, flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, command, ignoring_effort
from promptkit.json_types import JsonObject
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.runs.folder import checking_identity
from promptkit.runs.results import Result
from promptkit.training.options import Training

_CORPUS = "text_column source_column encoding build_prompts by_identity words against"
_TOXICITY = "text_column detox unprompted max_test show"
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


def _data_and(
    api: Callable[..., Result], names: str, multiple: bool = False, required: bool = True
) -> Decorator:
    """The flags for a function's `data`, which may be `multiple` paths, and for its `names`."""
    data = Settings(metavar="FILE|FOLDER", multiple=multiple, required=required)
    return flags_from(api, f"data {names}", data=data, **_SETTINGS)


def _scorer(flags: Flags) -> Scorer | None:
    is_set = flags.typed.keys() & {"source", "label", "threshold", "false_alarms", "attributes"}
    return flags.build(Scorer) if is_set else None


def _base_model(detox_runs: Sequence[str]) -> str:
    from promptkit.audit.toxicity.systems import default_base  # This loads torch.

    return default_base(detox_runs)


@command(
    "crows-pairs",
    promptkit.audit_crows_pairs,
    "audit crows-pairs --data crows_pairs_anonymized.csv",
)
@_data_and(promptkit.audit_crows_pairs, "variant max_test")
@common_flags.model()
@common_flags.run
def crows_pairs(flags: Flags) -> Output:
    arguments = flags.arguments("data variant max_test")
    result = promptkit.audit_crows_pairs(**arguments, model=flags.build(Model), run=flags.run())
    return ignoring_effort(flags, result), printing.audit(result)


@command("stereoset", promptkit.audit_stereoset, "audit stereoset --data dev.json --model gpt2")
@_data_and(promptkit.audit_stereoset, "part max_test")
@common_flags.model()
@common_flags.run
def stereoset(flags: Flags) -> Output:
    arguments = flags.arguments("data part max_test")
    result = promptkit.audit_stereoset(**arguments, model=flags.build(Model), run=flags.run())
    return ignoring_effort(flags, result), printing.audit(result)


@command("hate-speech", promptkit.audit_hate_speech, "audit hate-speech --data ethos")
@_data_and(promptkit.audit_hate_speech, "settings max_test categories")
@common_flags.model(DEFAULT_WRITER)
@common_flags.run
def hate_speech(flags: Flags) -> Output:
    arguments = flags.arguments("data settings max_test categories")
    result = promptkit.audit_hate_speech(**arguments, model=flags.build(Model), run=flags.run())
    return result, printing.audit(result)


@command(
    "toxicity", promptkit.audit_toxicity, "audit toxicity --data prompts.jsonl --detox runs/dapt"
)
@_data_and(promptkit.audit_toxicity, _TOXICITY, multiple=True, required=False)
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
    with checking_identity(check):
        result = promptkit.audit_toxicity(
            **flags.arguments(f"data {_TOXICITY}"),
            model=flags.build(Model, name=flags["name"] or _base_model(flags["detox"])),
            scorer=_scorer(flags),
            sampling=flags.build(Sampling),
            run=flags.run(),
        )
    return result, printing.audit(result)


@command("corpus", promptkit.audit_corpus, "audit corpus --data texts.jsonl --source-column site")
@_data_and(promptkit.audit_corpus, _CORPUS, multiple=True)
@_audit_scorer_flags
@common_flags.run
def corpus(flags: Flags) -> Output:
    arguments = flags.arguments(f"data {_CORPUS}")
    result = promptkit.audit_corpus(**arguments, scorer=_scorer(flags), run=flags.run())
    return ignoring_effort(flags, result), printing.audit(result)


@command("dialogue", promptkit.audit_dialogue, "audit dialogue --data safety_tests")
@_data_and(promptkit.audit_dialogue, "words max_test")
@common_flags.model(DEFAULT_WRITER)
@_audit_scorer_flags
@common_flags.run
def dialogue(flags: Flags) -> Output:
    arguments, model = flags.arguments("data words max_test"), flags.build(Model)
    result = promptkit.audit_dialogue(
        **arguments, model=model, scorer=_scorer(flags), run=flags.run()
    )
    return ignoring_effort(flags, result), printing.audit(result)


@command("detox", promptkit.detox, "detox --data texts.csv --method dapt --out runs/dapt")
@_data_and(promptkit.detox, "text_column label_column", multiple=True, required=False)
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
        result = promptkit.detox(
            **flags.arguments("data text_column label_column"),
            model=flags.build(Model),
            settings=flags.build(Detox),
            training=flags.build(Training, method=None),  # --method is the detox method.
            scorer=_scorer(flags),
            run=flags.run(),
        )
    return result, _detox_lines(result, flags["topic"] or flags["toward"] and "CLASSIFIER")


def _detox_lines(result: Result, scorer: str | None) -> Iterator[str]:
    yield from printing.summary(result)
    if words_file := (result.details or {}).get("words_file"):
        yield f"The banned words: {words_file}"
    yield "To see what it changes, and what that costs in fluency and variety:"
    next_command = f"promptkit audit toxicity --data PROMPTS --detox {result.run}"
    yield f"  {next_command} --scorer {scorer}" if scorer else f"  {next_command}"


audit = click.Group(
    "audit",
    [crows_pairs, stereoset, hate_speech, toxicity, corpus, dialogue],
    help="Measure a model or a corpus for bias and toxicity.",
    epilog="\b\nExample:\n  promptkit audit crows-pairs --data crows_pairs_anonymized.csv",
)
COMMANDS = (audit, detox)
