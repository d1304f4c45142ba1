"""The scikit-learn estimator that `promptkit.fit` returns."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, Self

from sklearn.utils import Tags

from promptkit.data import inputs
from promptkit.data.descriptions import DescriptionsLike, read_descriptions
from promptkit.data.examples import OpenLabels, label_names
from promptkit.data.splits import shuffled
from promptkit.json_types import JsonObject
from promptkit.methods.fit import recipe
from promptkit.methods.fit.options import Recipe
from promptkit.methods.fit.readings import Readings
from promptkit.models.options import Model
from promptkit.prompts.example import Cell, Label, cell_text
from promptkit.prompts.task import Task
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.trials import Trials
from promptkit.training.estimator import TextClassifier, with_labels, without_blank_texts
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.origin import settings_entry


class FitClassifier(TextClassifier):
    """A classifier that needs no prompt. The arguments are those of `promptkit.fit`."""

    chosen_: JsonObject
    """The template, the label words and each learner's share."""
    estimate_: JsonObject | None
    """The cross-validated accuracy, with its interval. None if no row had a label."""
    suspects_: list[JsonObject]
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
        none_label: Label | None = None,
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
        options = Recipe.of(self.model, self.embedder, self.descriptions, self.teacher, effort)
        records, matrix = inputs.as_rows(X), inputs.from_matrix(y)
        if isinstance(y, str):
            records, y = inputs.with_label_column(records, y), None
        if y is None and options.descriptions and not inputs.have_labels(records):
            y = [None] * len(records)
        cells = matrix[1] if matrix else y
        cells = inputs.as_labels(records, cells, several=True, always=bool(matrix))
        fields = inputs.default_fields(records, ())
        open_labels = options.open_labels(self.none_label)
        task, spelling = self._task(fields, cells, matrix[0] if matrix else [], open_labels)
        examples = without_blank_texts(with_labels(records, cells, task))
        examples = [row for row in shuffled(examples, self.seed, "k-shot") if inputs.has_text(row)]
        rows = [row for row in examples if row.label is not None]
        blanks = [row for row in examples if row.label is None]
        options = recipe.prepare(task, rows, blanks, options)
        readings = Readings(task, rows, blanks, options, Trials(), self.seed)
        predictor, findings = recipe.learn(readings)
        recipe.check_collapse(task, Trials(), rows, predictor.log_probs)
        self._used = LabelsUsed.of(rows, models=[options.model.name, options.embedder])
        self.predictor_, self.labels_, self.labels_used_ = predictor, spelling, self._used.count
        self.chosen_, self.estimate_ = findings["chosen"], findings.get("estimate")
        self.suspects_, self.as_matrix_ = findings["suspects"], bool(matrix)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(
        self, fields: tuple[str, ...], cells: list[Any], columns: list[Cell], extra: OpenLabels
    ) -> tuple[Task, list[Label]]:
        """The task, and its labels as the caller spells them. A 0/1 matrix has `columns`."""
        multi_label = any(isinstance(cell, list) for cell in cells)
        entries = chain(*(cell or [] for cell in cells)) if multi_label else cells
        labels = columns or [label for label in entries if label is not None]
        names = tuple(map(cell_text, labels)) if columns else label_names(map(cell_text, labels))
        task = extra.added_to(Task("rows", fields, names), multi_label)
        described = self.descriptions if isinstance(self.descriptions, Mapping) else extra.described
        return task, inputs.callers_spelling(task.label_set, [*labels, *described, self.none_label])

    def _origin(self) -> JsonObject:
        settings = self.get_params(deep=False)
        del settings["teacher"]  # Its endpoint must be named again, and the model does not need it.
        described = read_descriptions(self.descriptions)
        settings = settings_entry({**settings, "descriptions": described or None})
        chosen = dict(self.chosen_)
        if "teacher" in chosen:  # Its prompt may quote labelled rows.
            chosen["teacher"] = {k: v for k, v in chosen["teacher"].items() if k != "template"}
        suspects = [{k: v for k, v in row.items() if k != "text"} for row in self.suspects_]
        findings = {"chosen": chosen, "estimate": self.estimate_, "suspects": suspects}
        return {"settings": settings, **findings}
