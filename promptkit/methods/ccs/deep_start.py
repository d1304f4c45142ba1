"""`--start deep`: where CCS starts, so that it passes over the rows' topic and wording.

In a few rows of many dimensions any split has a low CCS loss, so a probe keeps to the split that it
starts from. The most salient one is often the kind of sentence, and not its truth. A shallow layer
shows that split too, but has not yet worked out the answer.
"""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from promptkit.methods.ccs.contrast_sets import PAIRS, ContrastSets
from promptkit.methods.ccs.probes import ccs, directions
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.models.weights import states

_LEARNING_RATE = 0.001
"""That of the authors' public code. At the paper's 0.01, the first steps undo much of a start."""
_SHALLOW_SHARE = 0.2
"""The shallow layer's place, as a share of the model's depth."""
_SHALLOW_WEIGHT = 2.0
"""Above 1, since a surface feature may be more salient in a deep layer than in a shallow one."""
_RIDGE_PENALTY = 3.0
"""As a multiple of a contrast's mean squared length."""


def applies(sets: ContrastSets) -> bool:
    # A decoder has no shallow layer: its first one already reads the encoder's last.
    decodes = states.decodes(sets.reader.model, sets.reader.tap)
    asked = (sets.probing.method, sets.probing.start) == ("ccs", "deep")
    return asked and sets.set_size == 2 and not decodes


def shallow_states(sets: ContrastSets) -> np.ndarray:
    """The pairs at the shallow layer, as (rows, templates, 2, hidden)."""
    layer = _shallow_layer(sets)
    if layer not in sets.reader.layers:  # --layers left it out, but the cache has it.
        sets = replace(sets, reader=replace(sets.reader, layer_numbers=[layer]))
    return sets.states(PAIRS)[sets.reader.layers.index(layer)]


def fit(sets: ContrastSets, pairs: np.ndarray, shallow: np.ndarray) -> Readout:
    """A probe for each layer of one template's `pairs`. Up to the shallow one, TPC is the start."""
    weights = [
        new_direction(layer_states, shallow)
        if layer > _shallow_layer(sets)
        else directions.top_components(layer_states[None]).weights[0]
        for layer, layer_states in zip(sets.reader.layers, pairs, strict=True)
    ]
    start = Readout(np.array(weights, np.float32)).unit(pairs)
    return ccs.fit_ccs(pairs, sets.seed, start=start, learning_rate=_LEARNING_RATE)


def new_direction(deep: np.ndarray, shallow: np.ndarray) -> np.ndarray:
    """The direction in `deep` of the rows' strongest split that `shallow` lacks.

    Both are (rows, templates, 2, hidden) states. This is contrastive PCA (Abid et al., 2018), but
    over rows, since two layers have those in common and no features.
    """
    gaps, surface = _scaled_contrasts(deep), _scaled_contrasts(shallow)
    excess = gaps @ gaps.T - _SHALLOW_WEIGHT * surface @ surface.T
    sides = np.sign(np.linalg.eigh(excess)[1][:, -1])
    return Ridge(_RIDGE_PENALTY, fit_intercept=False).fit(gaps, sides).coef_


def _shallow_layer(sets: ContrastSets) -> int:
    return int(_SHALLOW_SHARE * states.depth(sets.reader.model, sets.reader.tap))


def _scaled_contrasts(pairs: np.ndarray) -> np.ndarray:
    """(stated pairs, hidden), with a mean squared length of one unless they are all zero."""
    (gaps,) = directions.contrasts(pairs[None])
    gaps = gaps[~np.isnan(gaps[..., 0])].astype(np.float64)
    return gaps / (np.sqrt((gaps**2).sum() / len(gaps)) or 1)
