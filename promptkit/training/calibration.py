"""Finding the labels that a prompt favours, with no labelled row.

Contextual calibration (Zhao et al., 2021) asks about rows that say nothing. A chat model has an
opinion of those, such as that "N/A" is negative, so it is asked about real rows instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from promptkit.data.targets import answered
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings
from promptkit.models.asking import Asking, Context, normalised
from promptkit.prompts.example import Example

CONTENT_FREE = ("N/A", "", "[MASK]")
_MIN_ROWS_PER_LABEL = 3


def bias_over_rows(
    prompted: Asking, rows: Sequence[Example], context: Context | None = None
) -> np.ndarray:
    """(labels,): half the log of each label's mean probability over the rows.

    Taking out the whole log would make all labels equally common, even a class that is rare.
    """
    with collect_warnings():  # These rows are not the ones that the user asked about.
        scores = prompted.scores(rows, context, insist=True)
    scores = scores[answered(scores)]
    if len(scores) < (needed := _MIN_ROWS_PER_LABEL * scores.shape[1]):
        raise InputError(
            f"--calibrate needs a chat model's answers for {needed} rows, and got {len(scores)}. "
            "Give more rows, which need no labels."
        )
    return normalised(np.logaddexp.reduce(normalised(scores), axis=0)) / 2


def content_free_log_probs(
    prompted: Asking, sample_row: Example, context: Context | None = None
) -> np.ndarray:
    """(labels,): what the prompt favours when the text of `sample_row` is replaced by nothing."""
    import torch  # A served model is a chat model, and never comes here.

    fillers = (dict.fromkeys(sample_row.text_columns, text) for text in CONTENT_FREE)
    rows = [replace(sample_row, meta={**sample_row.meta, **cells}) for cells in fillers]
    clozes = list(filter(None, (prompted.cloze(row, context) for row in rows)))
    if not clozes:
        raise InputError("--calibrate needs a PVP that accepts a row with no text.")
    with torch.no_grad():
        scores = torch.as_tensor(prompted.word_scores(clozes))
    by_label = scores.split(list(map(len, prompted.pvp.label_words.values())), dim=1)
    # Raw probabilities are averaged first, and only then normalised.
    log_totals = torch.stack([block.flatten().logsumexp(0) for block in by_label])
    return log_totals.log_softmax(0).cpu().double().numpy()
