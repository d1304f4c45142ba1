"""`promptkit train`."""

from dataclasses import asdict, replace
from pathlib import Path

from promptkit.errors import InputError, require_at_least
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, Setup, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


@reporting
def train(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    training: Training | None = None,
    pretrain: int | None = None,
    run: Run | None = None,
) -> Result:
    """Fine-tune on a few labelled rows, save the classifier, and score any test rows.

    With `top` PVPs, each gets a separate model and their logits are averaged.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's first.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        training: How to fine-tune, as a `Training`.
        pretrain: First take this many updates of masked-LM training on the training texts, labelled
            or not.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The PVP and the schedule as `chosen`, and `metrics` on any test rows. `load(result.run)`
        opens the classifier.

    Example:
        >>> result = train(Data(task="demo", k=4), training=Training(updates=10))
        >>> result.labels_used, load(result.run).classes_.tolist()
        (8, ['negative', 'positive'])
    """
    run, training, prompts = run or Run(), training or Training(), Prompts.of(prompts)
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
