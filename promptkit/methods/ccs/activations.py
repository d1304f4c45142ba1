"""Contrast pairs' hidden states as a plain array, for a probe that the user writes."""

from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import inputs
from promptkit.errors import require_choice
from promptkit.methods.ccs.reader import Reader
from promptkit.models.backends import open_model
from promptkit.models.capabilities import GivesStates
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model, Tap
from promptkit.models.weights import states
from promptkit.prompts.pvp import PVP


def contrast_states(
    texts: Any,
    pvp: PVP,
    model: str | Path | Model | None = None,
    *,
    layer: int = -1,
    position: str | int = Tap.position,
    side: str = Tap.side,
) -> np.ndarray:
    """Read a model's hidden state for each text stated with each label's first word.

    Args:
        texts: Strings, tuples for text pairs, dicts or a DataFrame.
        pvp: The template and the label words that make the statements.
        model: A `Model` or its name. By default google/flan-t5-base.
        layer: The layer to read. 0 is the embeddings' output and -1 the last.
        position: The token to read: last, word (the answer's last token), first, mean or a number.
        side: The half of an encoder-decoder model to read: encoder or decoder.

    Returns:
        A (rows, labels, hidden) array, not normalised, as `ContrastProbe` takes. The labels are in
        the PVP's order, and a row that the PVP skips is NaN.

    Example:
        >>> pvp = PVP("{text} It was {mask}.", {"negative": "bad", "positive": "good"})
        >>> contrast_states(["A joy.", "A bore.", "A mess."], pvp).shape[:2]
        (3, 2)
    """
    rows, tap = inputs.as_rows(texts), Tap(side, position)
    require_choice("side", side, ("encoder", "decoder"))
    examples = inputs.as_examples(rows, inputs.default_fields(rows, pvp.fields))
    probed = open_model(Model.of(model, DEFAULT_PROBE_MODEL), GivesStates, "contrast_states")
    states.check(probed, tap)
    return Reader(probed, tap, [layer]).states([pvp], examples)[0, :, 0]
