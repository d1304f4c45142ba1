"""Finding the labels that a prompt favours, with no labelled row.

Contextual calibration (Zhao et al., 2021) asks about rows that say nothing. A chat model has an
opinion of those, such as that "N/A" is negative, so it is asked about real rows instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logsumexp

from promptkit.data.targets import answered
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings
from promptkit.models.asking import Asking, Context, normalised
from promptkit.prompts.example import Example

CONTENT_FREE = ("N/A", "", "[MASK]")
_LEAST_ROWS_A_LABEL = 3


def bias_over_rows(
    prompted: Asking, rows: Sequence[Example], context: Context | None = None
) -> np.ndarray:
    """(labels,): half the log of each label's mean probability over the rows.

    The whole of it would even the labels out, which is wrong wherever a class is really rare.
    """
    with collect_warnings():  # These rows are not the ones that the user asked about.
        scores = prompted.scores(rows, context, insist=True)
    scores = scores[answered(scores)]
    if len(scores) < (least := _LEAST_ROWS_A_LABEL * scores.shape[1]):
        raise InputError(
            f"--calibrate needs a chat model's answers for {least} rows, and got {len(scores)}. "
            "Give more rows, which need no labels."
        )
    return normalised(logsumexp(normalised(scores), axis=0)) / 2


@torch.no_grad()
def content_free_log_probs(
    prompted: Asking, like: Example, context: Context | None = None
) -> np.ndarray:
    """(labels,): what the prompt favours when the row says nothing. `like` lends other columns."""
    words = prompted.pvp.label_words.values()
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
