"""Commands that make or use a classifier."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_RETRIEVER
from promptkit.runs.options import DEFAULT_SEED
from promptkit.runs.results import Result
from promptkit.training.options import METHODS, Training


@click.command("zero-shot")
@flags.data
@flags.prompts
@flags.model()
@option("--calibrate", is_flag=True, help="Divide out what the prompt favours on no input.")
@option("--in-context", is_flag=True, help="Write the --k labelled rows before each row.")
@flags.output
@flags.run
def zero_shot(**given: Any) -> None:
    """Score rows with no training."""

    def call() -> Result:
        inputs, run = flags.build_inputs(given), flags.build_run(given)
        named = {key: given[key] for key in ("calibrate", "in_context", "output")}
        return promptkit.zero_shot(*inputs, **named, run=run)

    def show(result: Result) -> Iterator[str]:
        if given["output"] or not result.metrics:
            yield from printing.answers(result, given["output"])
        yield from printing.summary(result)

    respond(given, call, show)


@click.command()
@flags.data
@flags.prompts
@flags.model()
@option("--method", type=click.Choice(METHODS), default=Training.method, show_default=True)
@flags.training
@option("--demos", is_flag=True, help="Add a similar labelled row of each class to each row.")
@option("--demo-draws", type=int, help="Draws to average.  [default: by --effort]")
@option("--embedder", metavar="NAME|FOLDER", help=f"[default: {DEFAULT_RETRIEVER}]")
@flags.run
def train(**given: Any) -> None:
    """Fine-tune on a few labelled rows."""

    def call() -> Result:
        training, run = flags.build(Training, given), flags.build_run(given)
        return promptkit.train(*flags.build_inputs(given), training=training, run=run)

    respond(given, call, printing.summary)


@click.command()
@flags.data
@flags.model()
@option("--embedder", metavar="NAME|FOLDER", help="[default: one for the model's languages]")
@flags.run
def fit(**given: Any) -> None:
    """From a labelled file to a classifier, with no prompt given."""

    def call() -> Result:
        data, _, model = flags.build_inputs(given)
        run = flags.build_run(given)
        return promptkit.fit_data(data, model, embedder=given["embedder"], run=run)

    respond(given, call, printing.fitted)


@click.command()
@click.argument("run", type=click.Path())
@flags.reading
@flags.output
@option("--check", type=float, help="The least sure share, marked in --output.  [default: 0.1]")
@flags.pvps
@flags.as_json
def predict(**given: Any) -> None:
    """Label a file with the classifier or probe saved in RUN."""

    def call() -> Result:
        chosen = {key: given[key] for key in ("output", "check", "pvps") if given[key] is not None}
        return promptkit.predict(given["run"], flags.build(promptkit.Data, given), **chosen)

    respond(given, call, lambda result: printing.answers(result, given["output"], limit=None))


@click.command()
@click.argument("run", type=click.Path())
@flags.reading
@flags.scoring
@flags.pvps
@flags.seed
@flags.as_json
def evaluate(**given: Any) -> None:
    """Score the classifier or probe saved in RUN on labelled rows."""

    def call() -> Result:
        seed = DEFAULT_SEED if given["seed"] is None else given["seed"]
        data = flags.build(promptkit.Data, given)
        return promptkit.evaluate(given["run"], data, seed=seed, pvps=given["pvps"])

    respond(given, call, printing.summary)


COMMANDS = (zero_shot, train, fit, predict, evaluate)
