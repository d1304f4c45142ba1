"""Commands that make or use a classifier."""

from itertools import chain

import click

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.common_flags import NAME_OR_FOLDER, SERVER, SERVER_METAVARS
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.optimize import tuned_lines
from promptkit.cli.running import Output, checking_test_flags, command, ignoring_effort
from promptkit.data.corpus import Data
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import EFFORTS, Default
from promptkit.report import verdicts
from promptkit.training.options import Training

_ZERO_SHOT = "calibrate in_context output"
_TRAIN = "prompt teacher answer_column schema pretrain"
_FOR_CLASSIFIERS = (
    "template label_words pvps pattern top multi_token method mask_rate pretrain demos demo_draws "
    "embedder"
)
_FIT = "embedder descriptions none_label teacher"
_SUGGEST = "count output embedder seed"
_PREDICT = f"output check force pvps {SERVER}"
_EVALUATE = f"pvps seed {SERVER}"
_EXPORT = f"output student effort seed pvps {SERVER}"


@command(promptkit.zero_shot, "zero-shot --task sst2 --calibrate")
@common_flags.prompted_run()
@flags_from(promptkit.zero_shot, _ZERO_SHOT)
def zero_shot(flags: Flags) -> Output:
    flags.refuse_without("in_context", "total")
    if "name" not in flags.typed:  # The model of a search that --pvps names may then replace it.
        flags.values["name"] = Default(DEFAULT_MODEL)
    result = promptkit.zero_shot(*flags.inputs(), **flags.arguments(_ZERO_SHOT), run=flags.run())
    verdict = verdicts.of_run("zero-shot", result)
    if (output := flags["output"]) or not result.metrics:
        verdict = chain(verdicts.answered(result, output), verdict)
    details = () if output or result.metrics else printing.answers(result), printing.summary(result)
    lines = printing.page(verdict, next_steps.after_zero_shot(flags, result), *details)
    return ignoring_effort(flags, result), lines


@command(promptkit.train, "train --task sst2 --k 16 --seeds 13,21,42")
@common_flags.prompted_run()
@common_flags.unlabeled
@flags_from(promptkit.train, _TRAIN, prompt="FILE|RUN", teacher="RUN", answer_column="NAME")
@flags_from(Training, "method mask_rate")
@common_flags.training
@flags_from(Training, "demos demo_draws embedder", embedder=NAME_OR_FOLDER)
def train(flags: Flags) -> Output:
    flags.refuse_without("teacher", "unlabeled")
    if is_chat := flags["prompt"] or flags["teacher"]:
        flags.refuse(*_FOR_CLASSIFIERS.split(), because="a chat model writes its answers")
        flags.typed.pop("metrics", None)  # With no test rows, it grades the held-out ones.
        if "name" not in flags.typed:
            flags.values["name"] = DEFAULT_CHAT_MODEL
    else:
        flags.refuse_without("prompt", "answer_column", "schema")
    training, arguments = flags.build(Training), flags.arguments(_TRAIN)
    with checking_test_flags(flags):
        result = promptkit.train(*flags.inputs(), training=training, **arguments, run=flags.run())
    if is_chat:
        return result, tuned_lines(result)
    verdict, step = verdicts.of_run("train", result), next_steps.predict(flags, result)
    return result, printing.page(verdict, step, printing.summary(result))


@command(promptkit.fit_data, "fit --data tickets.xlsx --out runs/tickets")
@common_flags.data
@common_flags.unlabeled
@common_flags.model(None)
@flags_from(
    promptkit.fit_data,
    _FIT,
    embedder=NAME_OR_FOLDER,
    descriptions="FILE",
    none_label="NAME",
    teacher=NAME_OR_FOLDER,
)
@common_flags.run
def fit(flags: Flags) -> Output:
    arguments, teacher_flags = flags.arguments(_FIT), []
    if flags["teacher"]:
        arguments["teacher"] = flags.build(Model, name=flags["teacher"], chat=True)
        teacher_flags = [*SERVER.split(), "system", "chat"]
    name = flags["name"] or Default(DEFAULT_MODEL)
    model = flags.build(Model, name=name, **dict.fromkeys(teacher_flags, None))
    with checking_test_flags(flags):
        result = promptkit.fit_data(flags.build(Data), model, **arguments, run=flags.run())
    verdict, step = verdicts.of_run("fit", result), next_steps.predict(flags, result)
    return result, printing.page(verdict, step, printing.fitted(result))


@command(promptkit.suggest, "suggest --data tickets.xlsx --count 40 --output next.xlsx")
@click.argument("run", type=click.Path(), required=False)
@common_flags.reading
@flags_from(promptkit.suggest, _SUGGEST, embedder=NAME_OR_FOLDER)
def suggest(flags: Flags) -> Output:
    result = promptkit.suggest(flags["run"], flags.build(Data), **flags.arguments(_SUGGEST))
    rows = result.rows or []
    if output := flags["output"]:
        verdict = f"Wrote {output}. Label the {len(rows)} rows marked in to_label."
        words = ["fit", "--data", output, *flags.repeated(common_flags.COLUMNS)]
        return result, printing.page([verdict], next_steps.step("learn from those labels", *words))
    words = flags.repeated(f"{common_flags.READING} {_SUGGEST}")
    words += ["--output", next_steps.new_file(flags, "to-label")]
    step = next_steps.step("mark them in a copy", "suggest", *filter(None, [flags["run"]]), *words)
    return result, printing.page([f"Label these {len(rows)} rows."], step, printing.brief(rows))


@command(promptkit.predict, "predict runs/tickets --data new.csv --output filled.csv")
@click.argument("run", type=click.Path())
@common_flags.reading
@flags_from(promptkit.predict, _PREDICT, pvps="FILE", **SERVER_METAVARS)
def predict(flags: Flags) -> Output:
    flags.refuse_without("output", "check")
    result = promptkit.predict(flags["run"], flags.build(Data), **flags.arguments(_PREDICT))
    verdict = verdicts.answered(result, flags["output"])
    if flags["output"]:
        return result, printing.page(verdict, next_steps.report(result))
    step = next_steps.predict(flags, result)
    return result, printing.page(verdict, step, printing.answers(result, limit=None))


@command(promptkit.evaluate, "evaluate runs/tickets --data test.csv")
@click.argument("run", type=click.Path())
@common_flags.reading
@common_flags.scoring
@flags_from(promptkit.evaluate, _EVALUATE, pvps="FILE", **SERVER_METAVARS)
def evaluate(flags: Flags) -> Output:
    if flags["max_test"] is None:
        flags.refuse("seed", because="no sample of rows is drawn", or_else="add --max-test")
    result = promptkit.evaluate(flags["run"], flags.build(Data), **flags.arguments(_EVALUATE))
    # Only a probe has controls, and predict refuses one that found nothing.
    step = next_steps.report(result) if result.controls else next_steps.predict(flags, result)
    verdict = verdicts.scored(result, "The model")
    return result, printing.page(verdict, step, printing.controls(result), printing.summary(result))


@command(promptkit.export, "export runs/tickets --data tickets.xlsx --output shipped")
@click.argument("run", type=click.Path())
@common_flags.reading
@flags_from(
    promptkit.export,
    _EXPORT,
    output={"metavar": "FOLDER", "required": True},
    student=NAME_OR_FOLDER,
    effort={"type": click.Choice(EFFORTS)},
    pvps="FILE",
    **SERVER_METAVARS,
)
def export(flags: Flags) -> Output:
    result = promptkit.export(flags["run"], flags.build(Data), **flags.arguments(_EXPORT))
    details = result.details or {}
    verdict = f"Wrote {details['folder']}"
    if checked := details["checked_rows"]:
        share = f"{result.agreement:.1%} of {checked} rows"
        verdict += f", which gives the original's answer on {share}"
    verdict += ". Its README.md shows how to run it."
    step = next_steps.predict(flags, result, details["folder"])
    graphs = printing.brief(details["graphs"]) if "graphs" in details else ()
    return result, printing.page([verdict], step, graphs)
