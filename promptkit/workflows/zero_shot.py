"""`promptkit zero-shot`."""

from pathlib import Path

from promptkit.data.corpus import Data
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.workflows.answering import Answering
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.setup import prepare


@reporting
def zero_shot(
    data: Data | None = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    output: str | Path | None = None,
    run: Run | None = None,
) -> Result:
    """Score the test rows with no training."""
    run, options = run or Run(), Model.of(model)
    setup = prepare(data, Prompts.of(prompts).first(), lone_file="test")
    if not setup.corpus.rows("test"):
        raise InputError("There are no test rows to score. Name a file with --test.")
    if setup.corpus.options.k:
        warn("--k was given, but zero-shot scoring looks at no labels.")
    answering = Answering(setup, "test", output)

    from promptkit.models.language_model import LanguageModel
    from promptkit.models.scoring import Prompted
    from promptkit.training.predictor import save_predictor
    from promptkit.training.prompting import PromptPredictor

    prompted = Prompted(LanguageModel(options), setup.pvps[0])
    prompted.check(setup.rows)

    def work(job: Job) -> Result:
        predictor = PromptPredictor(setup.task, prompted, setup.rows[:100])
        scored = answering.score(job, predictor.log_probs)
        save_predictor(predictor, job.model_folder)
        return Result(0, chosen=pvp_to_dict(prompted.pvp), **scored)

    return answering.written(execute("zero-shot", setup, {"model": options}, {}, run, work))
