"""The paper's main table for one case, and whether its probe found anything."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from promptkit.probing import ccs, directions, signs
from promptkit.probing.baselines import credit
from promptkit.probing.choice import SIGNIFICANCE, Chooser
from promptkit.probing.controls import RANDOM_DRAWS
from promptkit.probing.discovery import FOLDS
from promptkit.probing.material import HELD_OUT, PAIRS, TEST
from promptkit.probing.reader import Judge
from promptkit.probing.signs import Placed
from promptkit.probing.study.case import EVERY, Case
from promptkit.selection import criteria


def credits(case: Case, methods: Sequence[str], judge: Judge | None) -> dict[str, np.ndarray]:
    """Each method's (rows, templates) credit on the test rows."""
    material, found = case.material, {}
    if material.reader.answers:
        found["zero-shot"] = case.zero_shot_credit(calibrate=False)
        found["calibrated"] = case.zero_shot_credit()
    if judge:
        found["nli"] = credit(material.zero_shot(TEST, EVERY, judge=judge), case.test_gold)
    for method in filter(case.can_fit, dict.fromkeys(["ccs", *methods])):
        found[method] = case.method_credit(method)
    return {**found, "random": random_credit(case)}


def random_credit(case: Case, layer: int = 0) -> np.ndarray:
    states = case.material.states(PAIRS)[:1]
    seeds = ([case.material.seed, draw] for draw in range(RANDOM_DRAWS))
    drawn = (directions.random_directions(states, seed) for seed in seeds)
    return np.mean([case.credit(readout, layer) for readout in drawn], axis=0)


def evidence(case: Case) -> dict[str, Any]:
    material, readout = case.material, case.fit("ccs")
    signs.warn_if_doubtful(case.sign_rule, Placed(material, readout))
    loss = float(ccs.loss_on(material.states(TEST), readout)[0])
    constant, p_value = ccs.constant_loss(material.choices), None
    if case.with_labels:
        gold = material.gold(HELD_OUT)
        scores = readout.unit(material.states(PAIRS)).scores(material.states(HELD_OUT))
        schedule = criteria.schedule("cv", gold.tolist(), FOLDS, material.choices)
        p_value = Chooser(np.nan_to_num(scores).mean(axis=2), schedule).p_value(gold, material.seed)
    return {
        "side": material.reader.tap.side if material.reader.model.config.is_encoder_decoder else "",
        "layer": material.reader.layers[0],
        "held_out_loss": loss,
        "constant_loss": constant,
        "p_value": p_value,
        "found": loss < constant if p_value is None else p_value <= SIGNIFICANCE,
    }
