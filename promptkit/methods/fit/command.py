"""`promptkit fit`, and the same for rows that are already in Python."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.methods.fit.options import FitEffort
from promptkit.methods.shared.execution import execute, reporting
from promptkit.methods.shared.setup import DataLike, read_inputs
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.methods.fit.classifier import FitClassifier


def fit(
    texts: Any,
    labels: Any = None,
    model: str | Path | Model | None = None,
    *,
    embedder: str | None = None,
    effort: str = Run.effort,
    seed: int = DEFAULT_SEED,
) -> "FitClassifier":
    """Build a classifier from a few labelled texts, with no prompt given.

    Args:
        texts: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
        labels: One for each text, or the name of their column. A row with a blank one is left out.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        embedder: A sentence-transformers model. By default, one for the model's languages.
        effort: How much work to do: quick, standard or paper. quick fine-tunes nothing.
        seed: Seeds all randomness.

    Returns:
        A fitted scikit-learn classifier, whose `chosen_` holds the template, the label words and
        the learners' shares, and whose `estimate_` holds the accuracy to expect.

    Example:
        >>> texts = ["A joy.", "Superb.", "A bore.", "Dreadful."]
        >>> fit(texts, ["good", "good", "bad", "bad"], effort="quick").classes_.tolist()
        ['bad', 'good']
    """
    from promptkit.methods.fit.classifier import FitClassifier

    return FitClassifier(model, embedder=embedder, effort=effort, seed=seed).fit(texts, labels)


@reporting
def fit_data(
    data: DataLike = None,
    model: str | Path | Model | None = None,
    *,
    embedder: str | None = None,
    run: Run | None = None,
) -> Result:
    """Build a classifier from a file with some labelled rows, with no prompt given.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        embedder: A sentence-transformers model. By default, one for the model's languages.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        What was `chosen`, the accuracy to expect as `estimate`, and `metrics` on any test rows.

    Example:
        >>> result = fit_data(Data("reviews.csv", k=4), run=Run(effort="quick"))
        >>> result.estimate["low"] <= result.estimate["accuracy"] <= result.estimate["high"]
        True
    """
    run, options = run or Run(), Model.of(model)
    setup, effort = read_inputs(data, Prompts())[0], FitEffort.at(run.effort)
    setup.require_labels(run.seeds[0])

    from promptkit.methods.fit import recipe

    name = recipe.check(setup.task, setup.corpus.draw(run.seeds[0]).labelled, options, embedder)
    work = partial(recipe.fit_and_test, setup, options, name, effort)
    return execute("fit", setup, {"model": options, "embedder": Model(name)}, {}, run, work, effort)
