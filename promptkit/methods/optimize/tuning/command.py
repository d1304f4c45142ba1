"""`promptkit train --prompt`."""

from dataclasses import asdict, replace
from pathlib import Path

from promptkit.data.answer_files import load_answer_data
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.methods.optimize import metrics, setup
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
from promptkit.methods.optimize.schemas import SchemaLike, read_schema
from promptkit.methods.optimize.tuning.prompt import read_given
from promptkit.methods.optimize.tuning.schedule import ChatTuningEffort
from promptkit.methods.optimize.tuning.teacher import Teacher
from promptkit.methods.shared.execution import execute
from promptkit.methods.shared.setup import DataLike
from promptkit.models.backends import backend_of
from promptkit.models.options import CONNECTION_OPTIONS, Model
from promptkit.prompts import chat
from promptkit.prompts.chat import PROMPT_FILE, PromptLike
from promptkit.runs.identity import digest
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


def train_chat_model(
    data: DataLike,
    prompt: PromptLike | None,
    model: str | Path | Model | None,
    teacher_run: str | Path | Model | None,
    training: Training,
    metric: MetricLike,
    schema: SchemaLike,
    run: Run,
) -> Result:
    model, teacher = _model_and_teacher(Model.of(model, DEFAULT_CHAT_MODEL), teacher_run)
    if teacher and prompt is None:
        prompt = Path(teacher.server.name)
    data, prompt = setup.with_demo(data, prompt)
    assert prompt is not None
    setup.refuse_unused(data, model)
    if data.unlabeled and not teacher:
        raise InputError("Only a teacher reads blank rows. Drop --unlabeled, or add --teacher.")
    metric = metrics.named(metric, data.metrics, can_judge=False)

    given, given_schema = read_given(prompt)
    answer_schema = read_schema(schema) or given_schema
    rows = load_answer_data(data, given.prompt, data.label_column, answer_schema, True)
    given = replace(given, prompt=chat.for_columns(given.prompt, rows.task.input_columns))
    inherited = setup.inherited_labels(prompt, given.prompt, rows, model)
    inherited |= teacher.saved.used.fingerprints if teacher else set()
    grading = metrics.open_metric(metric or metrics.default_metric(rows.task, rows.train))
    task_setup = setup.AnswerSetup(data, rows, grading, inherited)
    options = {"prompt": digest(given.to_dict()), **task_setup.settings(), **asdict(training)}

    models, path = {"model": model}, chat.prompt_path(prompt)
    reads = [path, path and path / PROMPT_FILE, metrics.metric_file(metric), schema]
    if teacher:
        models["teacher"] = teacher.opened(rows.task).model.options
        options["teacher"] = backend_of(model).revision(teacher.saved.folder)
        reads.append(teacher.saved.folder)

    from promptkit.methods.optimize.tuning.running import Tuning

    effort = ChatTuningEffort.at(run.effort)
    tuning = Tuning(task_setup, given, model, teacher, training, effort, run)
    tuning.check()
    return execute("train", task_setup.inputs(reads), models, options, run, tuning.run_seed, effort)


def _model_and_teacher(
    model: Model, run: str | Path | Model | None
) -> tuple[Model, Teacher | None]:
    """The model to tune is local, so a teacher that is only a path takes any endpoint from it."""
    model = replace(model, chat=True)
    if run is None or isinstance(run, Model):
        return model, Teacher.at(run) if run else None
    no_server: JsonObject = dict.fromkeys(("endpoint", *CONNECTION_OPTIONS))
    return replace(model, **no_server), Teacher.at(replace(model, name=run))
