"""`promptkit fit`, and the same for rows that are already in Python."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.data.descriptions import DescriptionsLike
from promptkit.data.examples import warn_contradictions
from promptkit.data.files.tables import Table
from promptkit.data.guesses import picked_as_hard
from promptkit.feedback import warn
from promptkit.methods.fit.options import HARD_ROWS, FitEffort, Recipe
from promptkit.methods.shared.execution import execute, reporting
from promptkit.methods.shared.setup import DataLike, read_inputs
from promptkit.models.options import Model
from promptkit.prompts.example import Example, Label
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
    descriptions: DescriptionsLike = None,
    none_label: Label | None = None,
    teacher: str | Path | Model | None = None,
) -> "FitClassifier":
    """Build a classifier from a few labelled texts, with no prompt given.

    Args:
        texts: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
        labels: A label or a list of them for each text, a 0/1 matrix, or the name of their column.
            A text whose label is blank is learnt from as an unlabelled row.
        model: A masked `Model` or its name. By default, one for the text's language.
        embedder: A sentence-transformers model. By default, one for the text's language.
        effort: How much work to do: quick, standard or paper. quick fine-tunes nothing.
        seed: Seeds all randomness.
        descriptions: What each label means, as a YAML or JSON file or a table of label and
            description. A label that is described needs no rows. In Python, also a dict.
        none_label: The answer for a row that fits no class. Rows with it set the threshold.
        teacher: A chat model that labels the blank rows too. The classifier does not need it
            afterwards. In Python, also a `Model`, which may have an endpoint.

    Returns:
        A fitted scikit-learn classifier, whose `chosen_` holds the template, the label words and
        the learners' shares. `estimate_` holds the accuracy to expect, and `suspects_` the labels
        that look wrong.

    Example:
        >>> texts = ["A joy.", "Superb.", "A bore.", "Dreadful."]
        >>> fit(texts, ["good", "good", "bad", "bad"], effort="quick").classes_.tolist()
        ['bad', 'good']
    """
    from promptkit.methods.fit.classifier import FitClassifier

    classifier = FitClassifier(model, embedder=embedder, effort=effort, seed=seed)
    classifier.set_params(descriptions=descriptions, none_label=none_label, teacher=teacher)
    return classifier.fit(texts, labels)


@reporting
def fit_data(
    data: DataLike = None,
    model: str | Path | Model | None = None,
    *,
    embedder: str | None = None,
    descriptions: DescriptionsLike = None,
    none_label: str | None = None,
    teacher: str | Path | Model | None = None,
    run: Run | None = None,
) -> Result:
    """Build a classifier from a file with some labelled rows, with no prompt given.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        model: A masked `Model` or its name. By default, one for the text's language.
        embedder: A sentence-transformers model. By default, one for the text's language.
        descriptions: What each label means, as a YAML or JSON file or a table of label and
            description. A label that is described needs no rows. In Python, also a dict.
        none_label: The answer for a row that fits no class. Rows with it set the threshold.
        teacher: A chat model that labels the blank rows too. The classifier does not need it
            afterwards. In Python, also a `Model`, which may have an endpoint.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        What was `chosen`, the accuracy to expect as `estimate`, the labels that look wrong as
        `suspects`, and `metrics` on any test rows.

    Example:
        >>> result = fit_data(Data("reviews.csv", k=4), run=Run(effort="quick"))
        >>> result.estimate["low"] <= result.estimate["accuracy"] <= result.estimate["high"]
        True
    """
    run = run or Run()
    settings = Recipe.of(model, embedder, descriptions, teacher, run.effort)
    setup = read_inputs(data, Prompts(), opened=settings.open_labels(none_label))[0]
    task, draw = setup.task, setup.draw(run.seeds[0])
    setup.having_used(draw.labelled).is_seen(draw.test)  # Fails early if no test row is left.
    if "train" in setup.corpus.tables and not task.range:
        _warn_of_labels(setup.corpus.tables["train"], setup.corpus.examples["train"])

    from promptkit.methods.fit import recipe
    from promptkit.methods.fit.teacher import most_calls

    settings = recipe.prepare(task, draw.labelled, draw.unlabelled, settings)
    models = {"model": settings.model, "embedder": Model(settings.embedder)}
    models |= {"teacher": settings.teacher} if settings.teacher else {}
    options = {"descriptions": dict(settings.descriptions) or None, "none_label": task.none_label}
    calls = len(run.seeds) * most_calls(task, draw.labelled, run.effort)
    work, effort = partial(recipe.fit_and_test, setup, settings), FitEffort.at(run.effort)
    return execute("fit", setup, models, options, run, work, effort, most_calls=calls)


def _warn_of_labels(table: Table, examples: Sequence[Example]) -> None:
    warn_contradictions(table, examples)
    if empty_count := sum(row.labels == () for row in examples):
        warn(
            f"{table.source}: {empty_count} rows are learnt as having none of the labels. For a "
            "row that is not labelled yet, leave the cell blank, with no empty list."
        )
    if hard_count := sum(examples[n].label is not None for n in picked_as_hard(table)):
        warn(f"{hard_count} rows were labelled because a model found them hard. {HARD_ROWS}")
