"""The scikit-learn estimator that `promptkit.fit` returns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from sklearn.utils import Tags

from promptkit.data import inputs
from promptkit.data.descriptions import DescriptionsLike, read_descriptions
from promptkit.data.examples import OpenLabels, label_names
from promptkit.data.splits import shuffled
from promptkit.methods.fit import recipe
from promptkit.methods.fit.memory import without_text
from promptkit.methods.fit.options import Recipe
from promptkit.methods.fit.readings import Readings
from promptkit.models.options import Model
from promptkit.prompts.example import cell_text
from promptkit.prompts.task import Task
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.trials import Trials
from promptkit.training.estimator import TextClassifier, with_labels, without_blank_texts
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.origin import settings_entry


class FitClassifier(TextClassifier):
    """A classifier that finds its own prompt. The arguments are those of `promptkit.fit`."""

    chosen_: dict[str, Any]
    """The template, the label words and each learner's share."""
    estimate_: dict[str, Any] | None
    """The cross-validated accuracy, with its interval. None if no row had a label."""
    suspects_: list[dict[str, Any]]
    """The labelled rows that look wrong, likeliest first. An `id` counts from 1.

    `save` keeps them without their `text`.
    """

    def __init__(
        self,
        model: str | Path | Model | None = None,
        *,
        embedder: str | None = None,
        effort: str = Run.effort,
        seed: int = DEFAULT_SEED,
        descriptions: DescriptionsLike = None,
        none_label: Any = None,
        teacher: str | Path | Model | None = None,
    ) -> None:
        self.model, self.embedder, self.effort, self.seed = model, embedder, effort, seed
        self.descriptions, self.none_label, self.teacher = descriptions, none_label, teacher

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose a prompt and train the learners, always from the pretrained weights.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
            y: A label or a list of them for each row, a 0/1 matrix, or the name of their column.
                Rows with a blank label are learnt from as unlabelled ones.

        Returns:
            This classifier, with `chosen_`, `estimate_` and `suspects_` set.
        """
        effort = Run(seeds=[self.seed], effort=self.effort).effort
        asked = Recipe.of(self.model, self.embedder, self.descriptions, self.teacher, effort)
        records, matrix = inputs.as_rows(X), inputs.from_matrix(y)
        records, y = (
            (inputs.with_label_column(records, y), None) if isinstance(y, str) else (records, y)
        )
        if y is None and asked.descriptions and not inputs.have_labels(records):
            y = [None] * len(records)
        cells = matrix[1] if matrix else y
        cells = inputs.as_labels(records, cells, several=True, always=bool(matrix))
        task, spelling = self._task(records, cells, matrix, asked.open_labels(self.none_label))
        examples = without_blank_texts(with_labels(records, cells, task))
        examples = [row for row in shuffled(examples, self.seed, "k-shot") if inputs.has_text(row)]
        rows = [row for row in examples if row.label is not None]
        blanks = [row for row in examples if row.label is None]
        chosen = recipe.prepare(task, rows, blanks, asked)
        predictor, facts = recipe.learn(Readings(task, rows, blanks, chosen, Trials(), self.seed))
        recipe.check_collapse(task, Trials(), rows, predictor.log_probs)
        self._used = LabelsUsed.of(rows, models=[chosen.model.name, chosen.embedder])
        self.predictor_, self.labels_, self.labels_used_ = predictor, spelling, self._used.count
        self.chosen_, self.estimate_ = facts["chosen"], facts.get("estimate")
        self.suspects_, self.as_matrix_ = facts["suspects"], bool(matrix)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(
        self, records: list[Any], cells: list[Any], matrix: Any, opened: OpenLabels
    ) -> tuple[Task, list[Any]]:
        """The task that the labels imply, and its labels as the caller spells them."""
        several = any(isinstance(cell, list) for cell in cells)
        given = [
            one for cell in cells for one in (cell if several and cell else [cell]) if one != []
        ]
        given = matrix[0] if matrix else [one for one in given if one is not None]
        names = tuple(map(cell_text, given)) if matrix else label_names(map(cell_text, given))
        task = Task("rows", inputs.default_fields(records, ()), names)
        task = opened.added_to(task, several)
        described = (
            self.descriptions if isinstance(self.descriptions, Mapping) else opened.described
        )
        return task, inputs.own_spelling(task.label_set, [*given, *described, self.none_label])

    def _origin(self) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        del settings["teacher"]  # Its endpoint must be named again, and the model does not need it.
        described = read_descriptions(self.descriptions)
        settings = settings_entry({**settings, "descriptions": described or None})
        chosen = dict(self.chosen_)
        if "teacher" in chosen:  # Its prompt may quote labelled rows.
            chosen["teacher"] = {k: v for k, v in chosen["teacher"].items() if k != "template"}
        suspects = list(map(without_text, self.suspects_))
        facts = {"chosen": chosen, "estimate": self.estimate_, "suspects": suspects}
        return {"settings": settings, **facts}
