"""`promptkit train`, for a classifier."""

from dataclasses import asdict, replace
from pathlib import Path

from promptkit.errors import InputError, require_at_least
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, Setup, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


def train_classifier(
    data: DataLike,
    prompts: Prompts,
    model: str | Path | Model | None,
    training: Training,
    pretrain: int | None,
    run: Run,
) -> Result:
    options = asked_as_found(Model.of(model), prompts)
    require_at_least(1, pretrain=pretrain)
    effort = TuningEffort.at(run.effort)
    setup = _prepare(data, prompts, training, effort.published)
    setup.require_labels(run.seeds[0], dev=effort.published)

    from promptkit.methods.finetune.tuning import Tuner
    from promptkit.methods.shared import pretraining

    tuner = Tuner(setup.task, options, training, effort)
    tuner.check(setup.pvps or [None], setup.rows)
    models = {"model": options} | ({"embedder": training.retriever} if training.demos else {})
    if pretrain:
        pretraining.check(options)

    def work(job: Job) -> Result:
        start_model = options
        if pretrain:
            draw = setup.corpus.draw(job.seed)
            start_model = pretraining.pretrained(options, pretrain, training, effort, draw, job)
        return replace(tuner, model=start_model).train_and_test(setup, job)

    settings = {**asdict(training), "pretrain": pretrain}
    return execute("train", setup, models, settings, run, work, effort)


def _prepare(data: DataLike, prompts: Prompts, training: Training, dev_labels: bool) -> Setup:
    if training.method == "head" and prompts != Prompts():
        raise InputError("--method head uses no prompt. Drop the template and label-word flags.")
    setup, pvps = read_inputs(data, prompts, dev_labels=dev_labels)
    if training.method == "head":
        return setup
    if not pvps and prompts.pattern is None:
        # FewGLUE's WSC has true rows only, which no other kind of PVP can learn from.
        training_labels = {row.label for row in setup.corpus.rows("train")} - {None}
        pvps = [pvp for pvp in setup.task.pvps if training_labels == {pvp.generated_label}]
    return with_prompts(setup, prompts, pvps, first=True)
