"""`promptkit optimize`."""

import sys
from dataclasses import replace
from pathlib import Path

from promptkit import process_group
from promptkit.data.answer_files import load_answer_data
from promptkit.data.corpus import Data
from promptkit.errors import InputError
from promptkit.methods.optimize import metrics, setup
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL, OptimizeEffort
from promptkit.methods.optimize.running import Optimization
from promptkit.methods.optimize.schemas import SchemaLike, read_schema
from promptkit.methods.shared.execution import execute, reporting
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Chats
from promptkit.models.options import Model
from promptkit.prompts import chat
from promptkit.prompts.chat import ChatPrompt, PromptLike
from promptkit.runs.identity import digest
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def optimize(
    data: Data | str | Path | None = None,
    prompt: PromptLike | None = None,
    model: Model | str | Path | None = None,
    *,
    answer_column: str | None = None,
    metric: MetricLike = None,
    schema: SchemaLike = None,
    generator: Model | str | None = None,
    run: Run | None = None,
) -> Result:
    """Find a better chat prompt for written answers, and measure its gain over yours.

    Args:
        data: A `Data`, or the path of a file. By default, the rows of a bundled demo.
        prompt: Your prompt: a text or Markdown file, a JSON or YAML file of messages, or a run
            folder. A text is the system message, unless it has a {{column}}. In Python, also the
            text, the messages or a `ChatPrompt`. With none, one is written from the rows.
        model: A chat model, local or served.
        answer_column: The column of right answers. By default answer, or the label column. A
            dotted path reaches into an object.
        metric: exact, token-f1, fields, number, judge or file.py:function. In Python, also a
            function of a row and an answer. By default it follows from the answers.
        schema: A JSON Schema file for the answer. In Python, also a dict or a pydantic model. By
            default it is inferred from answers that are objects.
        generator: The chat model that proposes edits and judges. By default the model itself.
        run: The run folder, the seeds and the effort.

    Returns:
        The winner's score in `metrics`, or in `estimate` if there are no test rows. `details` has
        the `verdict` in words, the `gain` with its interval, the `diff` and the `prompt_file`.

    Example:
        >>> result = optimize(run=Run(effort="quick"))
        >>> sorted(result.details["gain"])
        ['high', 'low', 'mean', 'p_value']
    """
    (data, prompt), run = setup.with_demo(data, prompt), run or Run()
    models = {"model": replace(Model.of(model, DEFAULT_CHAT_MODEL), chat=True)}
    if generator:
        models["generator"] = replace(Model.of(generator), chat=True)
    _refuse_unused(data, models["model"])

    given = None if prompt is None else ChatPrompt.of(prompt)
    answer_schema = read_schema(schema) or (given.schema if given else None)
    column, needs_answers = answer_column or data.label_column, metrics.needs_answers(metric)
    rows = load_answer_data(data, given, column, answer_schema, needs_answers)
    # A prompt is never cut, so a local model may use all of its context.
    opened = {role: open_model(m, Chats, "optimize", sys.maxsize) for role, m in models.items()}
    answerer, proposer = opened["model"], opened.get("generator", opened["model"])
    judge = metrics.Judge(proposer, "\n\n".join(chat.contents(given)) if given else "")
    grading = metrics.open_metric(metric or metrics.default_metric(rows.task, rows.train), judge)
    effort = OptimizeEffort.at(run.effort)
    inherited = setup.inherited_labels(prompt, given, rows, *models.values())
    task_setup = setup.AnswerSetup(data, rows, grading, inherited)
    optimization = Optimization(task_setup, prompt, answerer, proposer, effort, run)

    options = {"prompt": digest(given and given.to_dict()), **task_setup.settings()}
    inputs = task_setup.inputs([chat.prompt_path(prompt), metrics.metric_file(metric), schema])
    return execute("optimize", inputs, models, options, run, optimization.run_seed, effort)


def _refuse_unused(data: Data, model: Model) -> None:
    if process_group.current().size > 1:
        raise InputError("optimize needs one process. Run it without accelerate launch.")
    setup.refuse_unused(data, model)
    if model.endpoint and model.max_length:
        raise InputError("optimize never cuts a prompt. Drop --max-length.")
    if data.unlabeled or data.metrics:
        raise InputError("optimize takes metric=, and no Data(metrics=) or Data(unlabeled=).")
