"""scikit-learn's interface over any predictor."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from promptkit.data import inputs
from promptkit.data.examples import label_names, labelled
from promptkit.data.inputs import InputRow
from promptkit.data.targets import answered, expected_values, unanswered
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.models.references import copying_weights
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.task import Task
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.predictor import Predictor, Saved, save_predictor


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of texts, which `load` returns and the estimators build on."""

    predictor_: Predictor
    labels_: list[Any]
    """The labels in the task's order, as the user wrote them."""
    labels_used_: int
    """How many labels shaped it."""
    _used: LabelsUsed = LabelsUsed()
    as_matrix_: bool = False
    """Whether its labels came as a 0/1 matrix, in which case `predict` returns one too."""

    @property
    def classes_(self) -> np.ndarray:
        """The labels in the order of `predict_proba`'s columns: sorted, or as in a 0/1 matrix."""
        return np.array(self._labels())[self._order()]

    def predict_proba(self, X: Iterable[InputRow]) -> np.ndarray:
        """Give each row's probability of each class.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.

        Returns:
            A (rows, classes) array, with its columns in the order of `classes_`. A row that
            `predict` gives no label gets equal probabilities.
        """
        probabilities = self._probabilities(X)
        return np.nan_to_num(probabilities, nan=1 / probabilities.shape[1])

    def predict(self, X: Iterable[InputRow]) -> Any:
        """Give each row's likeliest label.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.

        Returns:
            One of `classes_` for each row, or a number if the task was a regression. If a row may
            have several labels, a list of them for each row, or a 0/1 matrix if they came as one.
            A row that is blank, that the template skips or that the model does not answer gets
            None, which is NaN in a regression or a matrix.
        """
        probabilities = self._probabilities(X)
        labels, missing = self._decide(probabilities), np.isnan(probabilities).any(axis=1)
        if isinstance(labels, list):
            return [None if missing[n] else row for n, row in enumerate(labels)]
        if missing.any():
            labels = labels.astype(float if self.as_matrix_ or self._task_range() else object)
            labels[missing] = None
        return labels

    def score(
        self, X: Iterable[InputRow], y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Give the accuracy of `predict`. A row that gets no label counts as wrong.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
            y: Each row's right label.
            sample_weight: Each row's weight. By default they all weigh the same.

        Returns:
            The share of the rows that get their right label.
        """
        probabilities = self._probabilities(X)
        weights = np.ones(len(probabilities)) if sample_weight is None else np.array(sample_weight)
        counted = weights * ~np.isnan(probabilities).any(axis=1)
        if not counted.any():
            return 0.0
        labels = self._decide(probabilities)
        return accuracy_score(y, labels, sample_weight=counted, normalize=False) / weights.sum()

    def _probabilities(self, X: Iterable[InputRow]) -> np.ndarray:
        """(rows, classes) in the order of `classes_`, with NaN in the rows that get no label."""
        rows, order = inputs.as_rows(X), self._order()
        if not rows:
            return np.empty((0, len(order)))
        predictor = self._predictor(rows)
        examples = inputs.as_examples(rows, predictor.task.fields)
        has_text = np.array([inputs.has_text(row) for row in examples])
        log_probs = np.full((len(rows), len(order)), np.nan)
        if has_text.any():
            log_probs[has_text] = predictor.log_probs(list(compress(examples, has_text)))
        reasons: dict[str, np.ndarray] = {
            "have no text": ~has_text,
            "are skipped by the template": has_text & np.isnan(log_probs).any(axis=1),
            "were not answered by the model": unanswered(log_probs),
        }
        for reason, marks in reasons.items():
            if indices := np.flatnonzero(marks).tolist():
                warn(
                    f"{len(indices)} of {len(rows)} rows {reason} (row {listed(indices)}), and get "
                    "no label."
                )
        return np.where(answered(log_probs)[:, None], np.exp(log_probs), np.nan)[:, order]

    def _decide(self, probabilities: np.ndarray) -> np.ndarray | list[list[Any]]:
        """Each row's answer in the form that `predict` gives. A NaN row's is meaningless."""
        if scale := self._task_range():
            in_task_order = probabilities[:, np.searchsorted(self.classes_, self.labels_)]
            return expected_values(in_task_order, scale)
        if hasattr(self, "predictor_") and (task := self.predictor_.task).multi_label:
            marks, fallback = probabilities > 0.5, list(filter(None, [task.none_label]))
            if self.as_matrix_:
                return marks.astype(int)
            return [self.classes_[row].tolist() or list(fallback) for row in marks]
        return self.classes_[probabilities.argmax(axis=1)]

    def _task_range(self) -> tuple[float, float] | None:
        """The ends of a regression's scale, or None for a task of classes."""
        return self.predictor_.task.range if hasattr(self, "predictor_") else None

    def save(self, folder: str | Path) -> None:
        """Write a folder that holds every weight, which `load` opens anywhere with no network.

        It holds no row's text, except for any demonstrations that its prompt shows.

        Args:
            folder: A new or empty folder, or one whose saved model is to be replaced.
        """
        predictor = self._predictor([])
        entries: JsonObject = {"classes": self._labels(), "origin": self._origin()}
        entries |= {"as_matrix": True} if self.as_matrix_ else {}
        with copying_weights():
            save_predictor(predictor, Path(folder), self._labels_used(), **entries)

    def _adopt(self, predictor: Predictor, saved: Saved) -> Self:
        """Take an opened model as this classifier's fitted state."""
        self.predictor_ = predictor
        self.labels_ = saved.manifest.get("classes", list(predictor.task.labels))
        self._used = saved.used
        self.labels_used_ = self._used.count
        self.as_matrix_ = saved.manifest.get("as_matrix", False)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.one_d_array = True
        return tags

    def _order(self) -> np.ndarray:
        labels = np.array(self._labels())
        return np.arange(len(labels)) if self.as_matrix_ else np.argsort(labels)

    def _labels_used(self) -> LabelsUsed:
        return self._used

    def _origin(self) -> JsonObject:
        """What `origin.read_origin` will give back once this is saved."""
        return {}

    def _labels(self) -> list[Any]:
        self._predictor([])  # It raises if this is not fitted.
        return self.labels_

    def _predictor(self, rows: Sequence[InputRow]) -> Predictor:
        if not hasattr(self, "predictor_"):
            raise NotFittedError(f"Call fit before using this {type(self).__name__}.")
        return self.predictor_


def read_training_rows(
    X: Iterable[InputRow], y: Any, fields: Sequence[str] = (), names: Sequence[str] = ()
) -> tuple[Task, list[Example], list[Any]]:
    """The task, its examples (some perhaps unlabelled), and the labels as `y` spells them."""
    rows = inputs.as_rows(X)
    rows, y = (inputs.with_label_column(rows, y), None) if isinstance(y, str) else (rows, y)
    user_labels = inputs.as_labels(rows, y)
    texts = [cell_text(label) for label in user_labels]
    task = Task("rows", inputs.default_fields(rows, fields), tuple(names or label_names(texts)))
    if len(task.labels) < 2 or not any(texts):
        raise InputError("Fitting needs labelled rows, and two classes or more.")
    examples, labels = with_labels(rows, texts, task), task.label_set
    if not any(row.label is not None and inputs.has_text(row) for row in examples):
        raise InputError("No row has both a text and a label, so there is nothing to learn from.")
    _warn_left_out([n for n, text in enumerate(texts) if not text], len(rows), "label")
    return task, without_blank_texts(examples), inputs.callers_spelling(labels, user_labels)


def with_labels(rows: Sequence[InputRow], cells: Iterable[Any], task: Task) -> list[Example]:
    """The caller's rows as examples, each with the labels in its cell."""
    labels, examples = task.label_set, inputs.as_examples(rows, task.fields)
    for index, (example, cell) in enumerate(zip(examples, cells, strict=True)):
        try:
            examples[index] = labelled(example, cell, task, labels)
        except InputError as error:
            raise InputError(f"Row {index}: {error}") from None
    return examples


def without_blank_texts(examples: Sequence[Example]) -> list[Example]:
    """The rows, with the label taken off any that has no text, so that it is not learnt from."""
    rows = [row if inputs.has_text(row) else row.unlabelled() for row in examples]
    no_text = [number for number, row in enumerate(examples) if row.label != rows[number].label]
    _warn_left_out(no_text, len(rows), "text")
    return rows


def _warn_left_out(indices: Sequence[int], total: int, missing: str) -> None:
    if indices:
        warn(
            f"{len(indices)} of {total} rows have no {missing} and were left out "
            f"(row {listed(indices)})."
        )
