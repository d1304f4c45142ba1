"""Scoring each row's answer against the whole vocabulary."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from promptkit.models.asking import Context
from promptkit.models.local.scoring import Prompted
from promptkit.models.tokens.encoding import Cloze, Encoder
from promptkit.prompts.example import Example


class OpenPrompted(Prompted):
    """The first label's word is the answer. A row whose answer is not one token is skipped."""

    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        cloze = super().cloze(row, context, encoder)
        if cloze is None or len(cloze.words[0]) != 1:
            return None
        return None if cloze.words[0][0] == self.model.tokenizer.unk_token_id else cloze

    def check(self, rows: Sequence[Example]) -> None:
        """There are no fixed words to check."""

    def label_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        """The answer's log-probability and that of its strongest rival.

        In training the rival is all other words together, which makes the two-way cross-entropy
        that of the whole vocabulary.
        """
        by_row: dict[int, Tensor] = {}
        for numbers, log_probs in self.model.slot_log_probs(clozes):
            answers = torch.tensor([clozes[n].words[0] for n in numbers], device=log_probs.device)
            others = log_probs.scatter(1, answers, -torch.inf)
            rival = others.logsumexp(1) if self.model.network.training else others.amax(1)
            pairs = torch.stack([log_probs.gather(1, answers)[:, 0], rival], dim=1)
            by_row.update(zip(numbers, pairs, strict=True))
        return torch.stack([by_row[number] for number in range(len(clozes))])

    def log_probs(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        return self.scores(rows, context)
