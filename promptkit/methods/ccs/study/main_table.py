"""The paper's main table for one case, and whether its probe found anything."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from promptkit.methods.ccs import signs
from promptkit.methods.ccs.baselines import chance_p_value, credit
from promptkit.methods.ccs.choice import SIGNIFICANCE
from promptkit.methods.ccs.contrast_sets import PAIRS, TEST
from promptkit.methods.ccs.controls import RANDOM_DRAWS
from promptkit.methods.ccs.probes import ccs, directions
from promptkit.methods.ccs.reader import Judge
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.methods.ccs.study.case import EVERY, Case


def credits(case: Case, methods: Sequence[str], judge: Judge | None) -> dict[str, np.ndarray]:
    """Each method's (rows, templates) credit on the test rows."""
    sets, found = case.sets, {}
    if sets.reader.answers:
        found["zero-shot"] = case.zero_shot_credit(calibrate=False)
        found["calibrated"] = case.zero_shot_credit()
    if judge:
        found["nli"] = credit(sets.zero_shot(TEST, EVERY, judge=judge), case.test_gold)
    for method in filter(case.can_fit, dict.fromkeys(["ccs", *methods])):
        found[method] = case.method_credit(method)
    return {**found, "random": random_credit(case)}


def random_credit(case: Case, layer: int = 0) -> np.ndarray:
    """(rows, templates) credit of random directions under the sign rule, averaged over draws."""
    states = case.sets.states(PAIRS)[:1]
    seeds = ([case.sets.seed, draw] for draw in range(RANDOM_DRAWS))
    drawn = (directions.random_directions(states, seed) for seed in seeds)
    return np.mean([case.credit(readout, layer) for readout in drawn], axis=0)


def evidence(case: Case) -> dict[str, Any]:
    """Whether the case's CCS probe beats chance on the test rows, and its loss there."""
    sets, readout = case.sets, case.fit("ccs")
    signs.warn_if_doubtful(case.sign_rule, PlacedProbe(sets, readout))
    loss = float(ccs.loss_on(sets.states(TEST), readout)[0])
    # A few labels often flatter a probe or miss one, so the verdict rests on the test rows.
    scores = case.test_scores(readout)
    p_value = chance_p_value(scores, case.test_gold, sets.seed, case.sign_rule)
    return {
        "side": sets.reader.tap.side if sets.reader.model.config.is_encoder_decoder else "",
        "layer": sets.reader.layers[0],
        "held_out_loss": loss,
        "constant_loss": ccs.constant_loss(sets.choices),
        "p_value": p_value,
        "found": p_value <= SIGNIFICANCE,
    }
