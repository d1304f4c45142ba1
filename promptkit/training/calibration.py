"""Contextual calibration (Zhao, Wallace, Feng, Klein and Singh, 2021)."""

from dataclasses import replace

import numpy as np
import torch

from promptkit.errors import InputError
from promptkit.models.asking import Asking, Context
from promptkit.prompts.example import Example

CONTENT_FREE = ("N/A", "", "[MASK]")


@torch.no_grad()
def content_free_log_probs(
    prompted: Asking, like: Example, context: Context | None = None
) -> np.ndarray:
    """(labels,): what the prompt favours when the row says nothing. `like` lends other columns."""
    words = prompted.pvp.label_words.values()
    if prompted.pvp.has_row_words:
        raise InputError("--calibrate needs fixed label words, and these are each row's own.")
    rows = [
        replace(like, meta={**like.meta, **dict.fromkeys(like.text_columns, text)})
        for text in CONTENT_FREE
    ]
    clozes = list(filter(None, (prompted.cloze(row, context) for row in rows)))
    if not clozes:
        raise InputError("--calibrate needs a PVP that accepts a row with no text.")
    scores = prompted.word_scores(clozes)
    # Raw probabilities are averaged first, and only then normalised.
    mass = [own.flatten().logsumexp(0) for own in scores.split(list(map(len, words)), dim=1)]
    return torch.stack(mass).log_softmax(0).cpu().double().numpy()
