"""Commands that make or use a classifier."""

from collections.abc import Iterator
from typing import Any

import click
from click.core import ParameterSource

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import EFFORTS, Default
from promptkit.runs.results import Result
from promptkit.training.options import Training

_FIT = "embedder descriptions none_label teacher"
_EXPORT = f"output student effort seed pvps {flags.SERVER}"
_SUGGEST = "count output embedder seed"


@command("zero-shot", promptkit.zero_shot, "zero-shot --task sst2 --calibrate")
@flags.data
@flags.prompts
@flags.model()
@of(promptkit.zero_shot, "calibrate in_context output")
@flags.run
def zero_shot(**given: Any) -> None:
    def call() -> Result:
        if click.get_current_context().get_parameter_source("name") == ParameterSource.DEFAULT:
            given["name"] = Default(DEFAULT_MODEL)  # A search's folder may name another.
        inputs, run = flags.build_inputs(given), flags.build_run(given)
        named = flags.typed(given, "calibrate in_context output")
        return promptkit.zero_shot(*inputs, **named, run=run)

    def show(result: Result) -> Iterator[str]:
        if given["output"] or not result.metrics:
            yield from printing.answers(result, given["output"])
        yield from printing.summary(result)

    respond(given, call, show)


@command("train", promptkit.train, "train --task sst2 --k 16 --seeds 13,21,42")
@flags.data
@flags.prompts
@flags.model()
@of(Training, "method mask_rate")
@of(promptkit.train, "pretrain")
@flags.training
@of(Training, "demos demo_draws embedder", embedder=flags.NAME_OR_FOLDER)
@flags.run
def train(**given: Any) -> None:
    def call() -> Result:
        training, run = flags.build(Training, given), flags.build_run(given)
        return promptkit.train(
            *flags.build_inputs(given), training=training, pretrain=given["pretrain"], run=run
        )

    respond(given, call, printing.summary)


@command("fit", promptkit.fit_data, "fit --data tickets.xlsx --out runs/tickets")
@flags.data
@flags.unlabeled
@flags.model(None)
@of(
    promptkit.fit_data,
    _FIT,
    embedder=flags.NAME_OR_FOLDER,
    descriptions="FILE",
    none_label="NAME",
    teacher=flags.NAME_OR_FOLDER,
)
@flags.run
def fit(**given: Any) -> None:
    def call() -> Result:
        named, own = (
            flags.typed(given, _FIT),
            {**given, "name": given["name"] or Default(DEFAULT_MODEL)},
        )
        if given["teacher"]:  # The flags for a chat model are then the teacher's.
            chat = {name: own.pop(name) for name in (*flags.SERVER.split(), "system", "chat")}
            named["teacher"] = flags.build(
                Model, {**own, **chat, "name": given["teacher"], "chat": True}
            )
        data, _, model = flags.build_inputs(own)
        return promptkit.fit_data(data, model, **named, run=flags.build_run(given))

    respond(given, call, printing.fitted)


@command("suggest", promptkit.suggest, "suggest --data tickets.xlsx --count 40 --output next.xlsx")
@click.argument("run", type=click.Path(), required=False)
@flags.reading
@of(promptkit.suggest, _SUGGEST, embedder=flags.NAME_OR_FOLDER)
@flags.as_json
def suggest(**given: Any) -> None:
    def call() -> Result:
        data = flags.build(promptkit.Data, given)
        return promptkit.suggest(given["run"], data, **flags.typed(given, _SUGGEST))

    respond(given, call, lambda result: printing.suggestions(result, given["output"]))


@command("predict", promptkit.predict, "predict runs/tickets --data new.csv --output filled.csv")
@click.argument("run", type=click.Path())
@flags.reading
@of(promptkit.predict, f"output check pvps {flags.SERVER}", pvps="FILE", **flags.SERVER_VALUES)
@flags.as_json
def predict(**given: Any) -> None:
    def call() -> Result:
        chosen = flags.typed(given, f"output check pvps {flags.SERVER}")
        return promptkit.predict(given["run"], flags.build(promptkit.Data, given), **chosen)

    respond(given, call, lambda result: printing.answers(result, given["output"], limit=None))


@command("evaluate", promptkit.evaluate, "evaluate runs/tickets --data test.csv")
@click.argument("run", type=click.Path())
@flags.reading
@flags.scoring
@of(promptkit.evaluate, f"pvps seed {flags.SERVER}", pvps="FILE", **flags.SERVER_VALUES)
@flags.as_json
def evaluate(**given: Any) -> None:
    def call() -> Result:
        data = flags.build(promptkit.Data, given)
        return promptkit.evaluate(
            given["run"], data, **flags.typed(given, f"seed pvps {flags.SERVER}")
        )

    respond(given, call, printing.summary)


@command("export", promptkit.export, "export runs/tickets --data tickets.xlsx --output shipped")
@click.argument("run", type=click.Path())
@flags.reading
@of(
    promptkit.export,
    _EXPORT,
    output={"metavar": "FOLDER", "required": True},
    student=flags.NAME_OR_FOLDER,
    effort={"type": click.Choice(EFFORTS)},
    pvps="FILE",
    **flags.SERVER_VALUES,
)
@flags.as_json
def export(**given: Any) -> None:
    def call() -> Result:
        data = flags.build(promptkit.Data, given)
        return promptkit.export(given["run"], data, **flags.typed(given, _EXPORT))

    respond(given, call, printing.exported)


COMMANDS = (zero_shot, train, fit, suggest, predict, evaluate, export)
