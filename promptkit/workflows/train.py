"""`promptkit train`."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from promptkit.data.corpus import Data
from promptkit.feedback import warn
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.setup import prepare


@reporting
def train(
    data: Data | None = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    training: Training | None = None,
    run: Run | None = None,
) -> Result:
    """Fine-tune on the labelled rows, save the classifier, and score any test rows."""
    run, options, training = run or Run(), Model.of(model), training or Training()
    setup = prepare(data, Prompts.of(prompts).first())
    setup.require_labels(run.seeds[0])

    from promptkit.loading import LOADERS
    from promptkit.models.language_model import LanguageModel
    from promptkit.models.scoring import Prompted
    from promptkit.training.predictor import MANIFEST, find_saved, load_predictor, save_predictor
    from promptkit.training.prompting import PromptPredictor

    pvp = setup.pvps[0]
    Prompted(LanguageModel(options), pvp).check(setup.rows)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)
        plan = training.plan(run.amounts, len(draw.labelled))
        used = plan.rows_seen(sum(pvp.ask(row) is not None for row in draw.labelled))

        def fit() -> None:
            prompted = Prompted(LanguageModel(options), pvp)
            predictor = PromptPredictor(setup.task, prompted, draw.labelled)
            predictor.fine_tune(draw.labelled, plan, job.seed)
            save_predictor(predictor, job.model_folder, labels_used=used)

        if not (job.model_folder / MANIFEST).exists():
            job.trials.forget("training", 0)
        job.trials.once("training", fit)
        if used < len(draw.labelled):
            warn(f"{plan.updates} updates read {used} of the {len(draw.labelled)} labelled rows.")

        def score(rows: list[Example]) -> np.ndarray:
            return load_predictor(find_saved(job.model_folder, setup.pvps), LOADERS).log_probs(rows)

        scored = setup.tested(job.trials, draw.test, score)
        return Result(used, chosen={**pvp_to_dict(pvp), **asdict(plan)}, **scored)

    return execute("train", setup, {"model": options}, asdict(training), run, work)
