"""The labels' names and descriptions, as texts to learn from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from promptkit.prompts.stock import words_from_names
from promptkit.prompts.task import Task


@dataclass(frozen=True)
class Meanings:
    texts: list[str]
    targets: np.ndarray
    """(texts, labels), with 1 at the label that each text names or describes."""

    @classmethod
    def of(cls, task: Task, descriptions: Mapping[str, str]) -> "Meanings":
        texts, label_ids = [], []
        for label_id, label in enumerate(task.classes):
            for text in filter(None, [_name_as_words(label), descriptions.get(label)]):
                texts.append(text)
                label_ids.append(label_id)
        return cls(texts, np.eye(len(task.classes), dtype=np.float32)[label_ids])

    @property
    def is_described(self) -> np.ndarray:
        """For each label, whether anything says what it means."""
        return self.targets.sum(axis=0) > 0


def _name_as_words(label: str) -> str:
    """A name such as card_lost or cardLost as words. A number or a letter says nothing."""
    if words_from_names([label]) is None:
        return ""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", label).lower().split())
