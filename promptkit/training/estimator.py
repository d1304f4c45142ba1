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
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.models.references import copying_weights
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.labels import LabelSet, label_key
from promptkit.prompts.task import Task
from promptkit.training.predictor import Predictor, Saved, save_predictor


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of texts, which `load` returns and the estimators build on."""

    predictor_: Predictor
    labels_: list[Any]
    """The labels in the task's order, as the user wrote them."""
    labels_used_: int
    """How many labels shaped it."""
    as_matrix_: bool = False
    """Whether its labels came as a 0/1 matrix, so that its answers go as one."""

    @property
    def classes_(self) -> np.ndarray:
        """The labels in the order of `predict_proba`'s columns: sorted, or as in a 0/1 matrix."""
        return np.array(self._labels())[self._order()]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each row's probability of each class.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.

        Returns:
            A (rows, classes) array, with its columns in the order of `classes_`. A row that is
            blank, or that the template skips, gets equal probabilities and a warning.
        """
        rows = inputs.as_rows(X)
        order = self._order()
        if not rows:
            return np.empty((0, len(order)))
        predictor = self._predictor(rows)
        examples = inputs.as_examples(rows, predictor.task.fields)
        asked = [number for number, row in enumerate(examples) if inputs.has_text(row)]
        log_probs = np.full((len(rows), len(order)), np.nan)
        if asked:
            log_probs[asked] = predictor.log_probs([examples[number] for number in asked])
        if blank := sorted(set(range(len(rows))).difference(asked)):
            warn(
                f"{len(blank)} of {len(rows)} rows have no text (row {listed(blank)}). They get "
                "equal probabilities, so the label that predict gives them means nothing."
            )
        if skipped := int(np.isnan(log_probs[asked]).any(axis=1).sum()):
            warn(f"The template skips {skipped} of {len(rows)} rows; they get equal probabilities.")
        return np.nan_to_num(np.exp(log_probs), nan=1 / len(order))[:, order]

    def predict(self, X: Any) -> Any:
        """Give each row's likeliest label.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.

        Returns:
            One of `classes_` for each row, or a number if the task was a regression. If a row may
            have several labels, a list of them for each row, or a 0/1 matrix if they came as one.
        """
        probabilities = self.predict_proba(X)
        task = self.predictor_.task if hasattr(self, "predictor_") else None
        if task and task.range:
            in_task_order = probabilities[:, np.searchsorted(self.classes_, self.labels_)]
            return expected_values(in_task_order, task.range)
        if task and task.multi_label:
            marks, none = probabilities > 0.5, list(filter(None, [task.none_label]))
            if self.as_matrix_:
                return marks.astype(int)
            return [self.classes_[own].tolist() or list(none) for own in marks]
        return self.classes_[probabilities.argmax(axis=1)]

    def save(self, folder: str | Path) -> None:
        """Write a folder that holds every weight, which `load` opens anywhere with no network.

        Args:
            folder: A new or empty folder, or one whose saved model is to be replaced.
        """
        predictor, used = self._predictor([]), getattr(self, "labels_used_", 0)
        entries = {"classes": self._labels(), "labels_used": used, "origin": self._origin()}
        entries |= {"as_matrix": True} if self.as_matrix_ else {}
        with copying_weights():
            save_predictor(predictor, Path(folder), **entries)

    def adopt(self, predictor: Predictor, saved: Saved) -> Self:
        """Take an opened model as this classifier's fitted state, as `load` does.

        Args:
            predictor: The opened model.
            saved: Its folder and manifest, which give the labels' spelling and `labels_used_`.

        Returns:
            This classifier.
        """
        self.predictor_ = predictor
        self.labels_ = saved.manifest.get("classes", list(predictor.task.labels))
        self.labels_used_ = saved.manifest.get("labels_used", 0)
        self.as_matrix_ = saved.manifest.get("as_matrix", False)
        return self

    def _order(self) -> np.ndarray:
        labels = np.array(self._labels())
        return np.arange(len(labels)) if self.as_matrix_ else np.argsort(labels)

    def _origin(self) -> dict[str, Any]:
        """What `origin.read_origin` will give back once this is saved."""
        return {}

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
    rows, y = (inputs.with_label_column(rows, y), None) if isinstance(y, str) else (rows, y)
    given = inputs.as_labels(rows, y)
    texts = [cell_text(label) for label in given]
    task = Task("rows", inputs.default_fields(rows, fields), tuple(names or label_names(texts)))
    if len(task.labels) < 2 or not any(texts):
        raise InputError("Fitting needs labelled rows, and two classes or more.")
    examples, labels = with_labels(rows, texts, task), task.label_set
    _warn_of_sorted_codes(labels, texts)
    if not any(row.label is not None and inputs.has_text(row) for row in examples):
        raise InputError("No row has both a text and a label, so there is nothing to learn from.")
    _warn_left_out([n for n, text in enumerate(texts) if not text], len(rows), "label")
    return task, without_blank_texts(examples), inputs.own_spelling(labels, given)


def with_labels(rows: Sequence[Any], cells: Sequence[Any], task: Task) -> list[Example]:
    """The caller's rows as examples, each with the labels in its cell."""
    labels, examples = task.label_set, inputs.as_examples(rows, task.fields)
    for index, (example, cell) in enumerate(zip(examples, cells, strict=True)):
        try:
            examples[index] = labelled(example, cell, task, labels)
        except InputError as error:
            raise InputError(f"Row {index}: {error}") from None
    return examples


def _warn_of_sorted_codes(labels: LabelSet, given: Sequence[str]) -> None:
    """Ids follow the PVP's order, and nothing tells them from scikit-learn's codes."""
    names, ordered = list(labels.names), sorted(labels.names)
    by_name = set(map(label_key, names)) & set(map(label_key, given))
    if names != ordered and not by_name:
        warn(
            "The labels are numbers, and were read in the PVP's order: "
            f"{listed(f'{number} as {name}' for number, name in enumerate(names))}. That is wrong "
            "if scikit-learn made them, as cross_val_predict and VotingClassifier do, since it "
            f"numbers the sorted names. For those, list the PVP's labels as {listed(ordered)}."
        )


def without_blank_texts(examples: Sequence[Example]) -> list[Example]:
    """The rows, with the label taken off any that has no text, so that it is not learnt from."""
    kept = [row if inputs.has_text(row) else row.unlabelled() for row in examples]
    no_text = [number for number, row in enumerate(examples) if row.label != kept[number].label]
    _warn_left_out(no_text, len(kept), "text")
    return kept


def _warn_left_out(places: Sequence[int], total: int, lack: str) -> None:
    if places:
        warn(
            f"{len(places)} of {total} rows have no {lack} and were left out "
            f"(row {listed(places)})."
        )
