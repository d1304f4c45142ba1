"""`promptkit fit`, and the same for rows that are already in Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.models.options import Model
from promptkit.prompts.options import Prompts
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.results import Result
from promptkit.workflows import collapse
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.setup import DataLike, read_inputs

if TYPE_CHECKING:
    from promptkit.search.fit.classifier import FitClassifier


def fit(
    texts: Any,
    labels: Any = None,
    model: str | Path | Model | None = None,
    *,
    embedder: str | None = None,
    effort: str = Run.effort,
    seed: int = DEFAULT_SEED,
) -> "FitClassifier":
    """A fitted classifier, with `chosen_` and `estimate_`. Blank texts and labels are left out."""
    from promptkit.search.fit.classifier import FitClassifier

    return FitClassifier(model, embedder=embedder, effort=effort, seed=seed).fit(texts, labels)


@reporting
def fit_data(
    data: DataLike = None,
    model: str | Path | Model | None = None,
    *,
    embedder: str | None = None,
    run: Run | None = None,
) -> Result:
    """`fit` on files, saved in a run folder and scored on any test rows."""
    run, options = run or Run(), Model.of(model)
    setup = read_inputs(data, Prompts())[0]
    setup.require_labels(run.seeds[0])

    from promptkit.loading import scorer
    from promptkit.models.language_model import LanguageModel
    from promptkit.search.fit import recipe
    from promptkit.training.predictor import save_predictor

    task, language_model = setup.task, LanguageModel(options)
    recipe.check(task, setup.corpus.draw(run.seeds[0]).labelled, language_model)
    name = embedder or recipe.default_embedder(language_model)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)

        def build() -> dict[str, Any]:
            steps = recipe.Recipe(
                task, draw.labelled, options, name, run.amounts, job.trials, job.seed
            )
            fitted = steps.run()
            save_predictor(fitted.predictor, job.model_folder, labels_used=fitted.labels_used)
            return {key: getattr(fitted, key) for key in ("labels_used", "chosen", "estimate")}

        job.trials.redo_if_damaged(job.model_folder, "fitting")
        fitted, saved = job.trials.once("fitting", build), scorer(job.model_folder)
        collapse.check(task, job.trials, draw.labelled, saved, "Label more rows of the others.")
        return Result(**fitted, **setup.tested(job.trials, draw.test, saved))

    return execute("fit", setup, {"model": options, "embedder": Model(name)}, {}, run, work)
