"""The paper's main table for one case, and whether its probe found anything."""

from collections.abc import Sequence

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.methods.ccs import signs
from promptkit.methods.ccs.baselines import chance_p_value, credit
from promptkit.methods.ccs.choice import SIGNIFICANCE
from promptkit.methods.ccs.contrast_sets import PAIRS, TEST
from promptkit.methods.ccs.controls import RANDOM_DRAWS
from promptkit.methods.ccs.probes import ccs, directions
from promptkit.methods.ccs.reader import NliScorer
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.methods.ccs.study.case import ALL_TEMPLATES, Case


def credits(case: Case, methods: Sequence[str], nli: NliScorer | None) -> dict[str, np.ndarray]:
    """Each method's (rows, templates) credit on the test rows."""
    sets, by_method = case.sets, {}
    if sets.reader.has_zero_shot:
        by_method["zero-shot"] = case.zero_shot_credit(calibrate=False)
        by_method["calibrated"] = case.zero_shot_credit()
    if nli:
        by_method["nli"] = credit(sets.zero_shot(TEST, ALL_TEMPLATES, nli=nli), case.test_gold)
    for method in filter(case.can_fit, dict.fromkeys(["ccs", *methods])):
        by_method[method] = case.method_credit(method)
    return {**by_method, "random": random_credit(case)}


def random_credit(case: Case, layer: int = 0) -> np.ndarray:
    """(rows, templates) credit of random directions under the sign rule, averaged over draws."""
    states = case.sets.states(PAIRS)[:1]
    seeds = ([case.sets.seed, draw] for draw in range(RANDOM_DRAWS))
    drawn = (directions.random_directions(states, seed) for seed in seeds)
    return np.mean([case.credit(readout, layer) for readout in drawn], axis=0)


def evidence(case: Case) -> JsonObject:
    """Whether the case's CCS probe beats chance on the test rows, and its loss there."""
    sets, readout = case.sets, case.fit("ccs")
    signs.warn_if_doubtful(PlacedProbe(sets, readout))
    loss = float(ccs.loss_on(sets.states(TEST), readout)[0])
    # A few labels often flatter a probe or miss one, so the verdict rests on the test rows.
    p_value = chance_p_value(case.test_scores(readout), case.test_gold, sets.seed, sets.sign_rule)
    return {
        "side": sets.reader.tap.side if sets.reader.model.config.is_encoder_decoder else "",
        "layer": sets.reader.layers[0],
        "held_out_loss": loss,
        "constant_loss": ccs.constant_loss(sets.set_size),
        "p_value": p_value,
        "found": p_value <= SIGNIFICANCE,
    }
