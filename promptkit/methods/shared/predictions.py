"""Turning a model's scores into the `predictions` of a result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from promptkit.data.targets import answered, expected_values, predicted_mask
from promptkit.json_types import JsonObject
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task


def over_all_rows(
    rows: Sequence[Example], task: Task, score: Callable[[list[Example]], np.ndarray]
) -> np.ndarray:
    """The scores of every row, with NaN for those that have no text."""
    with_text = [row.unlabelled() for row in rows if row.text]
    text_scores = score(with_text) if with_text else np.empty((0, len(task.labels)))
    scores = np.full((len(rows), text_scores.shape[1]), np.nan)
    scores[[index for index, row in enumerate(rows) if row.text]] = text_scores
    return scores


def predictions(
    rows: Sequence[Example], log_probs: np.ndarray, task: Task, indices: Sequence[int]
) -> list[JsonObject]:
    """`indices` are the rows' positions in their file. A row with no id gets its index plus 1."""
    return [
        {"id": replace(row, place=index + 1).id, **answer(scores, task)}
        for index, row, scores in zip(indices, rows, log_probs, strict=True)
    ]


def answer(log_probs: np.ndarray, task: Task) -> JsonObject:
    """One row's `label` and `probabilities`. Several `labels` are also joined as its `label`."""
    if not answered(log_probs):
        return {"label": None, **({"labels": []} if task.multi_label else {}), "probabilities": {}}
    probabilities = np.exp(log_probs)
    prediction: JsonObject = {"label": task.labels[probabilities.argmax()]}
    if task.range:
        prediction["label"] = float(expected_values(probabilities[None], task.range)[0])
    elif task.multi_label:
        labels = list(compress(task.labels, predicted_mask(log_probs[None], several=True)[0]))
        labels = labels or list(filter(None, [task.none_label]))
        prediction = {"label": ", ".join(labels), "labels": labels}
    prediction["probabilities"] = dict(zip(task.labels, probabilities.tolist(), strict=True))
    return prediction
