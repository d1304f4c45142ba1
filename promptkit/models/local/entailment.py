"""Zero-shot answers from a model that was trained on natural language inference."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedConfig

from promptkit.errors import InputError, listed
from promptkit.models.local.head import TrainedClassifier
from promptkit.models.options import Model
from promptkit.prompts.parts import BREAK, Part, Text

Pair = tuple[Sequence[Part], str]
"""A premise and a hypothesis."""


def columns(config: PreTrainedConfig) -> tuple[int, int] | None:
    """The class numbers of entailment and contradiction, or None if this is no NLI model."""
    names = {name.lower(): int(number) for number, name in (config.id2label or {}).items()}
    contradicts = names.get("contradiction", names.get("not_entailment"))
    entails = names.get("entailment")
    return None if entails is None or contradicts is None else (entails, contradicts)


class Entailment(TrainedClassifier):
    def __init__(self, options: Model) -> None:
        super().__init__(options)
        if (class_numbers := columns(self.config)) is None:
            raise InputError(
                f"{self.name} is not an NLI model: its labels are {listed(self.labels)}. "
                "Use one such as facebook/bart-large-mnli."
            )
        self._entails, self._contradicts = class_numbers

    def support(self, pairs: Sequence[Pair]) -> np.ndarray:
        """P(entailment) less P(contradiction), for each pair."""
        entails, contradicts = self._probabilities(pairs)
        return entails - contradicts

    def odds(self, pairs: Sequence[Pair]) -> np.ndarray:
        """P(entailment), given that the pair is not neutral."""
        entails, contradicts = self._probabilities(pairs)
        return entails / (entails + contradicts)

    @torch.no_grad()
    def _probabilities(self, pairs: Sequence[Pair]) -> np.ndarray:
        clozes = []
        for premise, hypothesis in pairs:
            one_segment = [Text("\n") if part is BREAK else part for part in premise]
            clozes.append(self.encoder.cloze([*one_segment, BREAK, Text(hypothesis)], []))
        return self.logits(clozes).softmax(-1).cpu().numpy().T[[self._entails, self._contradicts]]
