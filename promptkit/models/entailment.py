"""Zero-shot answers from a model that was trained on natural language inference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from promptkit.errors import InputError, listed
from promptkit.models.head import TrainedClassifier
from promptkit.models.options import Model
from promptkit.prompts.parts import BREAK, Part, Text

Pair = tuple[Sequence[Part], str]
"""A premise and a hypothesis."""


def columns(config: Any) -> tuple[int, int] | None:
    """Entailment's and contradiction's. Checkpoints order them differently."""
    names = {name.lower(): int(number) for number, name in (config.id2label or {}).items()}
    against = names.get("contradiction", names.get("not_entailment"))
    return None if against is None or "entailment" not in names else (names["entailment"], against)


class Entailment(TrainedClassifier):
    def __init__(self, options: Model) -> None:
        super().__init__(options)
        found = columns(self.config)
        if found is None:
            raise InputError(
                f"{self.name} is not an NLI model: its labels are {listed(self.labels)}. "
                "Use one such as facebook/bart-large-mnli."
            )
        self._entails, self._contradicts = found

    @torch.no_grad()
    def support(self, pairs: Sequence[Pair]) -> np.ndarray:
        """P(entailment) less P(contradiction), for each pair."""
        encoded = [
            self.encoder.cloze(
                [*(Text("\n") if part is BREAK else part for part in premise), BREAK, Text(claim)],
                [],
            )
            for premise, claim in pairs
        ]
        probabilities = self.logits(encoded).softmax(-1).cpu().numpy()
        return probabilities[:, self._entails] - probabilities[:, self._contradicts]
