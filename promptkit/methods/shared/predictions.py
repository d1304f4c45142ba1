"""Predictions as a result gives them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from promptkit.data.targets import answered, decided, expected_values
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task


def over_all_rows(
    rows: Sequence[Example], task: Task, score: Callable[[list[Example]], np.ndarray]
) -> np.ndarray:
    """The scores of every row, with NaN for those that have no text."""
    kept = [index for index, row in enumerate(rows) if row.text]
    found = score([rows[n].unlabelled() for n in kept]) if kept else np.empty((0, len(task.labels)))
    scores = np.full((len(rows), found.shape[1]), np.nan)
    scores[kept] = found
    return scores


def predictions(
    rows: Sequence[Example], log_probs: np.ndarray, task: Task, places: Sequence[int] | None = None
) -> list[dict[str, Any]]:
    """`id` is the row's own, or else its place in the file, counting from 1."""
    return [
        {"id": replace(row, place=place + 1).id, **answer(scores, task)}
        for place, row, scores in zip(places or range(len(rows)), rows, log_probs, strict=True)
    ]


def answer(log_probs: np.ndarray, task: Task) -> dict[str, Any]:
    """One row's `label` and `probabilities`. Several `labels` are also joined as its `label`."""
    if not answered(log_probs):
        return {"label": None, **({"labels": []} if task.multi_label else {}), "probabilities": {}}
    chances = np.exp(log_probs)
    found: dict[str, Any] = {"label": task.labels[chances.argmax()]}
    if task.range:
        found["label"] = float(expected_values(chances[None], task.range)[0])
    elif task.multi_label:
        labels = list(compress(task.labels, decided(log_probs[None], several=True)[0]))
        labels = labels or list(filter(None, [task.none_label]))
        found = {"label": ", ".join(labels), "labels": labels}
    return {**found, "probabilities": dict(zip(task.labels, chances.tolist(), strict=True))}
