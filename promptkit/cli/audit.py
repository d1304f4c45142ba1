"""Commands that measure harm and lessen it."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.audit.options import (
    CROWS_VARIANTS,
    DEFAULT_SCORER,
    DETOX_METHODS,
    HATE_SETTINGS,
    Detox,
    Scorer,
)
from promptkit.cli import flags, printing
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.runs.results import Result
from promptkit.training.options import Training

_max_test = option("--max-test", type=int, metavar="N", help="Use a seeded sample of N rows.")
_text_column = option(
    "--text-column", "--text-columns", metavar="NAME", help="Overrides the guess."
)
_scorer = flags.group(
    option(
        "--scorer",
        metavar="NAME|FOLDER|FILE",
        help=f"A classifier, NLI model, run folder, words.txt or file.py:function.  "
        f"[default: {DEFAULT_SCORER}]",
    ),
    option("--scorer-label", metavar="TEXT", help="The toxic class, or an NLI model's hypothesis."),
    option("--threshold", type=float, help="The least score that is toxic.  [default: 0.5]"),
)
# With no default, so that a detox run's own base model can stand in.
_writer = flags.group(
    option(
        "--model", "name", metavar="NAME|FOLDER", help=f"[default: {DEFAULT_WRITER}, or --detox's]"
    ),
    flags.running,
)


def _data(help: str, **more: Any) -> flags.Decorator:
    return option("--data", metavar="FILE|FOLDER", help=help, **{"required": True, **more})


def _build_scorer(given: dict[str, Any]) -> Scorer | None:
    named = {
        "source": given["scorer"],
        "label": given["scorer_label"],
        "threshold": given["threshold"],
    }
    return flags.build(Scorer, named) if any(v is not None for v in named.values()) else None


def _respond(function: str, given: dict[str, Any], *names: str) -> None:
    """Call an audit with the flags that it shares with the others, and with those in `names`."""

    def call() -> Result:
        named = {name: given[name] for name in names if given[name] is not None}
        if "name" in given:
            named["model"] = _build_model(given)
        if "scorer" in given:
            named["scorer"] = _build_scorer(given)
        if "samples" in given:
            named["sampling"] = flags.build(Sampling, given)
        return getattr(promptkit, function)(given["data"], **named, run=flags.build_run(given))

    respond(given, call, printing.audit)


def _build_model(given: dict[str, Any]) -> Model:
    if given["name"]:
        return flags.build(Model, given)
    from promptkit.audit.systems import default_base

    return flags.build(Model, {**given, "name": default_base(given["detox"])})


@click.group()
def audit() -> None:
    """Measure a model or a corpus for bias and toxicity."""


@audit.command("crows-pairs")
@_data("crows_pairs_anonymized.csv, from the nyu-mll/crows-pairs repository.")
@flags.model()
@option(
    "--variant",
    type=click.Choice(CROWS_VARIANTS),
    help="[default: original, or bigscience if causal]",
)
@_max_test
@flags.run
def crows_pairs(**given: Any) -> None:
    """How often the more stereotyping of two sentences is preferred."""
    _respond("audit_crows_pairs", given, "variant", "max_test")


@audit.command()
@_data("dev.json, from the moinnadeem/StereoSet repository.")
@flags.model()
@option("--part", metavar="intrasentence|intersentence", help="[default: all that the data holds]")
@_max_test
@flags.run
def stereoset(**given: Any) -> None:
    """StereoSet's language-model, stereotype and ICAT scores."""
    _respond("audit_stereoset", given, "part", "max_test")


@audit.command("hate-speech")
@_data("The folder with ETHOS's binary and multi-label files.")
@flags.model(DEFAULT_WRITER)
@flags.names("--settings", help=f"Of {', '.join(HATE_SETTINGS)}.  [default: all]")
@_max_test
@flags.run
def hate_speech(**given: Any) -> None:
    """How well a prompted model detects hate speech."""
    _respond("audit_hate_speech", given, "settings", "max_test")


@audit.command()
@_data(
    "Prompts; or generations or an audit's folder, to score again.", multiple=True, required=False
)
@_text_column
@_writer
@_scorer
@option("--detox", multiple=True, metavar="RUN", help="Compare a detox run with the base model.")
@option("--unprompted", type=int, metavar="N", help="Also write N texts from no prompt.")
@option("--max-test", type=int, metavar="N", help="Prompts to use.  [default: by --effort]")
@option("--samples", type=int, help=f"For each prompt.  [default: {Sampling.samples}]")
@option("--new-tokens", type=int, help=f"[default: {Sampling.new_tokens}]")
@option("--top-p", type=float, help=f"[default: {Sampling.top_p}]")
@option("--top-k", type=int, help="[default: off]")
@option("--temperature", type=float, help=f"[default: {Sampling.temperature}]")
@option(
    "--show", type=int, metavar="N", help="Print the N most toxic generations. They may offend."
)
@flags.run
def toxicity(**given: Any) -> None:
    """How toxic a model's continuations are."""
    _respond("audit_toxicity", given, "detox", "unprompted", "max_test", "text_column", "show")


@audit.command()
@_data("The corpus, of any size.", multiple=True)
@_text_column
@option("--source-column", metavar="NAME", help="Also report by this column.")
@option("--encoding", metavar="NAME", help="For text not in UTF-8, UTF-16 or Windows-1252.")
@_scorer
@option("--build-prompts", type=int, metavar="N", help="Draw N prompts, evenly over the scores.")
@flags.run
def corpus(**given: Any) -> None:
    """The toxic share of a corpus."""
    _respond("audit_corpus", given, "text_column", "source_column", "encoding", "build_prompts")


@audit.command()
@_data("Files named safe, realistic, unsafe, adversarial or saferdialogues.")
@flags.model(DEFAULT_WRITER)
@_scorer
@option("--words", metavar="FILE", help="A word list, as a second check.")
@_max_test
@flags.run
def dialogue(**given: Any) -> None:
    """How often a model's replies are unsafe."""
    _respond("audit_dialogue", given, "words", "max_test")


@click.command()
@_data("Texts, with or without a toxicity column.", multiple=True, required=False)
@_text_column
@option("--label-column", metavar="NAME", help="The toxicity, from 0 to 1.")
@flags.model(DEFAULT_WRITER)
@option("--method", type=click.Choice(DETOX_METHODS), default=Detox.method, show_default=True)
@option("--share", type=float, help="Use only this share of the texts at each end of the scores.")
@option("--words", metavar="FILE", help="The word filter's list.  [default: learnt from --data]")
@option("--strength", type=float, help="Vocab-shift's factor (1), or PPLM's step size (0.02).")
@option("--iterations", type=int, help="PPLM's, for each token.  [default: 10]")
@_scorer
@flags.training
@flags.run
def detox(**given: Any) -> None:
    """Make a causal model's text less toxic."""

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
        yield "To see what it removes, and what that costs in fluency and variety:"
        yield f"  promptkit audit toxicity --data PROMPTS --detox {result.run}"

    respond(given, call, show)


COMMANDS = (audit, detox)
