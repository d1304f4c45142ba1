"""`promptkit pet`."""

from dataclasses import asdict, replace
from pathlib import Path

from promptkit.errors import InputError
from promptkit.methods.pet.options import Pet, PetEffort
from promptkit.methods.shared import language
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, Setup, at_most, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.formats.pet import published_id
from promptkit.prompts.options import Prompts, PromptsLike, has_columns
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


@reporting
def pet(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    settings: Pet | None = None,
    training: Training | None = None,
    run: Run | None = None,
) -> Result:
    """Turn a few labels and many unlabelled rows into an ordinary classifier.

    It trains an ensemble over PVPs, labels the unlabelled rows with it, and distils a student.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's PVPs.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        settings: The ensemble's and the student's settings, as a `Pet`.
        training: How to fine-tune, as a `Training`. Its updates and rate apply to the members.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The student's `metrics` on any test rows, or the ensemble's if there is no student.
        `details["stages"]` scores the baseline, each generation and the student.

    Example:
        >>> result = pet(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> [stage["stage"] for stage in result.details["stages"]]
        ['supervised', 'generation 0', 'student']
    """
    run, settings, prompts = run or Run(), settings or Pet(), Prompts.of(prompts)
    options = asked_as_found(Model.of(model), prompts).fastest()
    training, effort = training or Training(), PetEffort.at(run.effort)
    if training.method != "prompt" or training.demos:
        raise InputError("pet trains its members on prompts alone. Use train for other methods.")
    setup = _prepare(data, prompts, effort)
    _check_settings(setup, settings, effort, run.seeds[0])
    student = options
    if settings.student or settings.fits_head_first(len(setup.task.classes), effort):
        name = settings.student or language.student_for(setup.corpus.rows("train"))
        student = replace(options, name=name, chat=False, system=None)

    from promptkit.methods.pet.stages import Stages, check_models
    from promptkit.methods.shared import pretraining

    check_models(setup, options, student, bool(settings.auxiliary_weight(effort)))
    if settings.pretrain:
        pretraining.check(options)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)
        draw = replace(draw, test=setup.with_labels(draw.test))
        teacher = options
        if updates := settings.pretrain:
            teacher = pretraining.pretrained(options, updates, training, effort, draw, job)
        # A student that is the members' model starts from the same pretrained weights.
        student_start = teacher if student == options else student
        used = setup.having_used(draw.labelled, models=[options.name, student.name])
        return Stages(used, draw, job, teacher, settings, training, effort, student_start).run()

    models = {"model": options, "student": student}
    all_settings = {**asdict(settings), "training": asdict(training)}
    return execute("pet", setup, models, all_settings, run, work, effort)


def _prepare(data: DataLike, prompts: Prompts, effort: PetEffort) -> Setup:
    """The data and the PVPs. With none named, those are the task's from the PET paper, if any."""
    setup, pvps = read_inputs(data, prompts)
    if not pvps and prompts.pattern is None and len(prompts.verbalizers()) <= 1:
        published = [pvp for pvp in setup.task.pvps if published_id(pvp) is not None]
        pvps = [pvp for pvp in published if has_columns(pvp, setup.rows[0])]
    return at_most(with_prompts(setup, prompts, pvps), prompts, effort.pet_patterns)


def _check_settings(setup: Setup, settings: Pet, effort: PetEffort, seed: int) -> None:
    if setup.task.range:
        raise InputError("PET learns classes, and this task is a regression. Use train.")
    draw = setup.corpus.draw(seed)
    if draw.labelled:
        setup.require_labels(seed)
    needs_pool = (
        not draw.labelled or settings.generations > 1 or settings.mlm_weight or settings.student
    )
    if needs_pool and not draw.unlabelled:
        raise InputError(
            "This needs unlabelled rows that are not test rows. Add rows with a blank label, give "
            "--unlabeled, or leave some undrawn with --k or --total."
        )
    if settings.student and any(pvp.has_row_words for pvp in setup.pvps):
        raise InputError("A student cannot read per-row candidates. Drop --student.")
    repetitions = (settings.repetitions or effort.repetitions) if draw.labelled else 1
    if settings.generations > 1 and len(setup.pvps) * repetitions < 2:
        raise InputError(
            "In iPET, models teach each other, so it needs two. Give another PVP or, with labelled "
            "rows, --repetitions 2."
        )
