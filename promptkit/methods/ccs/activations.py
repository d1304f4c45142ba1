"""Contrast pairs' hidden states as a plain array, for a probe of one's own."""

from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import inputs
from promptkit.errors import require_choice
from promptkit.methods.ccs.reader import Reader
from promptkit.models.local import states
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model, Tap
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
    """(rows, labels, hidden), in the PVP's order of labels, with NaN for a row that it skips."""
    rows, tap = inputs.as_rows(texts), Tap(side, position)
    require_choice("side", side, ("encoder", "decoder"))
    examples = inputs.as_examples(rows, inputs.default_fields(rows, pvp.fields))
    reader = Reader(LanguageModel(Model.of(model, DEFAULT_PROBE_MODEL)), tap, [layer])
    states.check(reader.model, tap)
    return reader.states([pvp], examples)[0, :, 0]
