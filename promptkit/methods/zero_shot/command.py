"""`promptkit zero-shot`."""

from dataclasses import replace
from pathlib import Path

from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.methods.shared import found_prompts
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import DataLike, prepare
from promptkit.methods.shared.split_scoring import SplitScoring
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import Default
from promptkit.prompts.options import Prompts, PromptsLike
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
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's.
        model: A `Model` or its name. By default FacebookAI/roberta-base or, if `prompts` is a
            search's folder, the model that it searched.
        calibrate: Divide out what the prompt favours on an empty input or, for a chat model, on
            average over unlabelled rows.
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
    run, prompts = run or Run(), Prompts.of(prompts)
    options, winner = Model.of(model, Default(DEFAULT_MODEL)), prompts.winner()
    options = found_prompts.model_of(winner, options) if winner else options
    options = found_prompts.asked_as_found(replace(options, name=str(options.name)), prompts)
    differs_from_search = calibrate or in_context or prompts != Prompts(pvps=prompts.pvps)
    if winner and (differs_from_search or not found_prompts.is_calibrated_for(winner, options)):
        note("The search's calibration and blend do not apply to this model or these options.")
        winner = None
    prompts = prompts.first() if winner else prompts
    setup = prepare(data, prompts, "train" if in_context else "test", first=True)
    if not setup.corpus.rows("test"):
        raise InputError("There are no test rows to score. Name a file with --test.")
    if in_context:
        setup.require_labels(run.seeds[0])
    elif setup.corpus.options.k:
        warn("--k was given, but without --in-context no label is looked at.")
    split = SplitScoring(setup, "test", output, [*setup.reads, options.name])

    from promptkit.methods.zero_shot import scoring

    return split.written(scoring.score(split, options, calibrate, in_context, winner, run))
