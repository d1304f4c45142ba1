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
    wanted: np.ndarray
    """(texts, labels), with 1 at the label that each text names or describes."""

    @classmethod
    def of(cls, task: Task, descriptions: Mapping[str, str]) -> "Meanings":
        found = [
            (text, number)
            for number, label in enumerate(task.classes)
            for text in (_spoken(label), descriptions.get(label))
            if text
        ]
        wanted = np.eye(len(task.classes), dtype=np.float32)[[number for _, number in found]]
        return cls([text for text, _ in found], wanted)

    @property
    def known(self) -> np.ndarray:
        """For each label, whether anything says what it means."""
        return self.wanted.sum(axis=0) > 0


def _spoken(label: str) -> str:
    """A name such as card_lost or cardLost as words. A number or a letter says nothing."""
    if words_from_names([label]) is None:
        return ""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", label).lower().split())
