"""Commands that measure harm and lessen it."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.audit.options import (
    CROWS_VARIANTS,
    Detox,
    Scorer,
)
from promptkit.cli import flags, printing
from promptkit.cli.declared import Decorator, command, group, of
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.runs.results import Result
from promptkit.training.options import Training

_plain_scorer = of(
    Scorer,
    "source label threshold",
    source={"spellings": ["--scorer"], "metavar": "NAME|FOLDER|FILE"},
    label={"spellings": ["--scorer-label"]},
)
_scorer = group(_plain_scorer, of(Scorer, "false_alarms attributes"))
_CORPUS = "text_column source_column encoding build_prompts by_identity words against"
_LOOKS: dict[str, Any] = {
    "text_column": {"spellings": ["--text-column", "--text-columns"]},
    "variant": {"type": click.Choice(CROWS_VARIANTS)},
    "detox": {"multiple": True, "metavar": "RUN"},
    "against": {"multiple": True, "metavar": "FILE|FOLDER"},
}


def _own(function: Any, names: str, several: bool = False, required: bool = True) -> Decorator:
    """The flags for a function's `data`, which may be `several` paths, and for its `names`."""
    data = {"metavar": "FILE|FOLDER", "multiple": several, "required": required}
    return of(function, f"data {names}", data=data, **_LOOKS)


def _build_scorer(given: dict[str, Any]) -> Scorer | None:
    asked = given.get("false_alarms") or given.get("attributes")
    return (
        flags.build(Scorer, given)
        if asked or flags.typed(given, "source label threshold")
        else None
    )


def _respond(function: str, given: dict[str, Any], *names: str) -> None:
    """Call an audit with the flags that it shares with the others, and with those in `names`."""

    def call() -> Result:
        named = {name: given[name] for name in names if given[name] is not None}
        if "name" in given:
            named["model"] = _build_model(given)
        if "source" in given:
            named["scorer"] = _build_scorer(given)
        if "samples" in given:
            named["sampling"] = flags.build(Sampling, given)
        return getattr(promptkit, function)(given["data"], **named, run=flags.build_run(given))

    respond(given, call, printing.audit)


def _build_model(given: dict[str, Any]) -> Model:
    if given["name"]:
        return flags.build(Model, given)
    from promptkit.audit.toxicity.systems import default_base

    return flags.build(Model, {**given, "name": default_base(given["detox"])})


@command(
    "crows-pairs",
    promptkit.audit_crows_pairs,
    "audit crows-pairs --data crows_pairs_anonymized.csv",
)
@_own(promptkit.audit_crows_pairs, "variant max_test")
@flags.model()
@flags.run
def crows_pairs(**given: Any) -> None:
    _respond("audit_crows_pairs", given, "variant", "max_test")


@command("stereoset", promptkit.audit_stereoset, "audit stereoset --data dev.json --model gpt2")
@_own(promptkit.audit_stereoset, "part max_test")
@flags.model()
@flags.run
def stereoset(**given: Any) -> None:
    _respond("audit_stereoset", given, "part", "max_test")


@command("hate-speech", promptkit.audit_hate_speech, "audit hate-speech --data ethos")
@_own(promptkit.audit_hate_speech, "settings max_test categories")
@flags.model(DEFAULT_WRITER)
@flags.run
def hate_speech(**given: Any) -> None:
    _respond("audit_hate_speech", given, "settings", "max_test", "categories")


@command(
    "toxicity", promptkit.audit_toxicity, "audit toxicity --data prompts.jsonl --detox runs/dapt"
)
@_own(
    promptkit.audit_toxicity,
    "text_column detox unprompted max_test show",
    several=True,
    required=False,
)
@flags.model(None)  # With no default, a detox run's own base model can stand in.
@_scorer
@of(Sampling)
@flags.run
def toxicity(**given: Any) -> None:
    _respond("audit_toxicity", given, "detox", "unprompted", "max_test", "text_column", "show")


@command("corpus", promptkit.audit_corpus, "audit corpus --data texts.jsonl --source-column site")
@_own(promptkit.audit_corpus, _CORPUS, several=True)
@_scorer
@flags.run
def corpus(**given: Any) -> None:
    _respond("audit_corpus", given, *_CORPUS.split())


@command("dialogue", promptkit.audit_dialogue, "audit dialogue --data safety_tests")
@_own(promptkit.audit_dialogue, "words max_test")
@flags.model(DEFAULT_WRITER)
@_scorer
@flags.run
def dialogue(**given: Any) -> None:
    _respond("audit_dialogue", given, "words", "max_test")


@command("detox", promptkit.detox, "detox --data texts.csv --method dapt --out runs/dapt")
@_own(promptkit.detox, "text_column label_column", several=True, required=False)
@flags.model(DEFAULT_WRITER)
@of(Detox)
@_plain_scorer
@flags.training
@flags.run
def detox(**given: Any) -> None:
    def call() -> Result:
        return promptkit.detox(
            given["data"],
            flags.build(Model, given),
            settings=flags.build(Detox, given),
            training=flags.build(Training, {**given, "method": None}),
            scorer=_build_scorer(given),
            text_column=given["text_column"],
            label_column=given["label_column"],
            run=flags.build_run(given),
        )

    def show(result: Result) -> Iterator[str]:
        yield from printing.summary(result)
        if listed := (result.details or {}).get("words_file"):
            yield f"The banned words: {listed}"
        scorer = given["topic"] or given["toward"] and "CLASSIFIER"
        yield "To see what it changes, and what that costs in fluency and variety:"
        audit = f"promptkit audit toxicity --data PROMPTS --detox {result.run}"
        yield f"  {audit} --scorer {scorer}" if scorer else f"  {audit}"

    respond(given, call, show)


audit = click.Group(
    "audit",
    [crows_pairs, stereoset, hate_speech, toxicity, corpus, dialogue],
    help="Measure a model or a corpus for bias and toxicity.",
    epilog="\b\nExample:\n  promptkit audit crows-pairs --data crows_pairs_anonymized.csv",
)
COMMANDS = (audit, detox)
