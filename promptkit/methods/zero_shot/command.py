"""`promptkit zero-shot`."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.shared import collapse
from promptkit.methods.shared.answering import Answering
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike, prepare
from promptkit.models.options import IN_CONTEXT_LENGTH, Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def zero_shot(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    calibrate: bool = False,
    in_context: bool = False,
    output: str | Path | None = None,
    run: Run | None = None,
) -> Result:
    """Score rows with no training.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        calibrate: Divide out what the prompt favours on an empty input.
        in_context: Write the labelled rows before each row, as demonstrations.
        output: Write the rows with their predictions to this file.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `predictions` for the test rows, and `metrics` where those have labels.

    Example:
        >>> pvp = PVP("{text} It was {mask}.", {"negative": "terrible", "positive": "great"})
        >>> result = zero_shot(Data(task="demo", max_test=10), pvp)
        >>> result.labels_used, len(result.predictions)
        (0, 10)
    """
    run, options = run or Run(), Model.of(model)
    setup = prepare(data, Prompts.of(prompts), "train" if in_context else "test", first=True)
    if not setup.corpus.rows("test"):
        raise InputError("There are no test rows to score. Name a file with --test.")
    if in_context:
        setup.require_labels(run.seeds[0])
    elif setup.corpus.options.k:
        warn("--k was given, but without --in-context no label is looked at.")
    answering = Answering(setup, "test", output, [*setup.reads, options.name])

    from promptkit.models.local.language_model import DEFAULT_LENGTH, LanguageModel
    from promptkit.models.local.scoring import Prompted
    from promptkit.training import loading
    from promptkit.training.demonstrations import Demonstrations
    from promptkit.training.ensemble import Ensemble
    from promptkit.training.predictor import Predictor, save_predictor
    from promptkit.training.prompting import PromptPredictor

    scorer = LanguageModel(options, IN_CONTEXT_LENGTH if in_context else DEFAULT_LENGTH)
    for pvp in setup.pvps:
        Prompted(scorer, pvp).check(setup.rows)

    def work(job: Job) -> Result:
        shown = setup.draw(job.seed).labelled if in_context else []
        demos = Demonstrations(shown) if shown else None

        def member(pvp: PVP) -> PromptPredictor:
            plain = PromptPredictor(
                setup.task, Prompted(scorer, pvp), setup.rows[:100], demos=demos
            )
            return plain.calibrated(setup.rows) if calibrate else plain

        members = [cache(partial(member, pvp)) for pvp in setup.pvps]
        predictor: Predictor = Ensemble(setup.task, members) if members[1:] else members[0]()
        scored = answering.score(job, predictor.log_probs)
        answers = [own["label"] for own in scored["predictions"] if own["label"] is not None]
        advice = "If they hold more, try other label words" + (
            "." if calibrate else ", or --calibrate."
        )
        collapse.check_answers(setup.task, answers, advice)
        labels_used = setup.labels_used(shown)
        save_predictor(predictor, job.model_folder, labels_used=labels_used)
        used = list(map(pvp_to_dict, setup.pvps))
        return Result(labels_used, chosen={"members": used} if used[1:] else used[0], **scored)

    def recall(job: Job) -> dict[str, Any]:
        return answering.score(job, loading.scorer(job.model_folder, setup.pvps), measure=False)

    settings = {"calibrate": calibrate, "in_context": in_context}
    return answering.written(
        execute("zero-shot", setup, {"model": options}, settings, run, work, recall=recall)
    )
