"""The capabilities of a model whose weights are on this machine."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch

from promptkit.models.capabilities import Question
from promptkit.models.local import checkpoint, infilling, states
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling, Tap
from promptkit.models.replies import without_thinking


class LocalModel(LanguageModel):
    revision = staticmethod(checkpoint.revision)

    @torch.no_grad()
    def score_slots(self, questions: Sequence[Question], rule: str) -> np.ndarray:
        clozes = [self.asking_encoder.cloze(q.parts, q.words) for q in questions]
        return infilling.word_scores(self, clozes, rule).cpu().numpy()

    def write(
        self, prompts: Sequence[tuple[str, int, Hashable]], settings: Sampling
    ) -> list[list[str]]:
        self.require_causal("Writing text")
        texts = Writer(self).write(prompts, settings)
        if not self.options.chat:
            return texts
        return [list(map(without_thinking, samples)) for samples in texts]

    def read_statements(
        self, questions: Sequence[Question], tap: Tap, rule: str | None
    ) -> list[dict[str, np.ndarray]]:
        clozes = [states.cloze(self, q.parts, q.words, tap) for q in questions]
        hidden_states, scores = states.read(self, clozes, tap, rule)
        return [
            {"states": hidden_states[n], "shortened": np.array([cloze.shortened])}
            | ({} if scores is None else {"scores": scores[n]})
            for n, cloze in enumerate(clozes)
        ]
