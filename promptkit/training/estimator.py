"""scikit-learn's interface over any predictor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from promptkit.data import inputs
from promptkit.data.examples import label_names, labelled
from promptkit.data.targets import expected_values
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.labels import LabelSet
from promptkit.prompts.task import Task
from promptkit.training.predictor import Predictor, Saved, save_predictor


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Rows are strings, tuples of strings, dicts, a DataFrame or a `datasets.Dataset`."""

    predictor_: Predictor
    labels_: list[Any]
    """The labels in the task's order, as the user wrote them."""
    chosen_: dict[str, Any]
    estimate_: dict[str, Any]
    """These two are set by `promptkit.fit`."""

    @property
    def classes_(self) -> np.ndarray:
        """Sorted, as scikit-learn expects: the order of `predict_proba`'s columns."""
        return np.sort(np.array(self._labels()))

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = inputs.as_rows(X)
        order = np.argsort(np.array(self._labels()))
        if not rows:
            return np.empty((0, len(order)))
        predictor = self._predictor(rows)
        log_probs = predictor.log_probs(inputs.as_examples(rows, predictor.task.fields))
        if skipped := int(np.isnan(log_probs).any(axis=1).sum()):
            warn(f"The template skips {skipped} of {len(rows)} rows; they get equal probabilities.")
        return np.nan_to_num(np.exp(log_probs), nan=1 / len(order))[:, order]

    def predict(self, X: Any) -> np.ndarray:
        """Labels, or numbers from a model that was trained on a regression task."""
        probabilities = self.predict_proba(X)
        if hasattr(self, "predictor_") and (ends := self.predictor_.task.range):
            in_task_order = probabilities[:, np.searchsorted(self.classes_, self.labels_)]
            return expected_values(in_task_order, ends)
        return self.classes_[probabilities.argmax(axis=1)]

    def save(self, folder: str | Path) -> None:
        save_predictor(self._predictor([]), Path(folder), classes=self._labels())

    def adopt(self, predictor: Predictor, saved: Saved) -> Self:
        self.predictor_ = predictor
        self.labels_ = saved.manifest.get("classes", list(predictor.task.labels))
        return self

    def _labels(self) -> list[Any]:
        self._predictor([])
        return self.labels_

    def _predictor(self, rows: Sequence[Any]) -> Predictor:
        if not hasattr(self, "predictor_"):
            raise NotFittedError(f"Call fit before using this {type(self).__name__}.")
        return self.predictor_


def read_training_rows(
    X: Any, y: Any, fields: Sequence[str] = (), names: Sequence[str] = ()
) -> tuple[Task, list[Example], list[Any]]:
    """The task, its examples (some perhaps unlabelled), and the labels as `y` spells them."""
    rows = inputs.as_rows(X)
    given = inputs.as_labels(rows, y)
    texts = [cell_text(label) for label in given]
    task = Task("rows", inputs.default_fields(rows, fields), tuple(names or label_names(texts)))
    if len(task.labels) < 2 or not any(texts):
        raise InputError("Fitting needs labelled rows, and two classes or more.")
    labels, examples = LabelSet(task.labels), inputs.as_examples(rows, task.fields)
    for index, (example, text) in enumerate(zip(examples, texts, strict=True)):
        try:
            examples[index] = labelled(example, text, task, labels)
        except InputError as error:
            raise InputError(f"Row {index}: {error}") from None
    return task, examples, inputs.own_spelling(labels, given)
