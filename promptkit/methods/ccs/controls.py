"""A chosen probe on test rows, beside the controls. Nothing here feeds back into a choice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from promptkit.feedback import warn
from promptkit.methods.ccs import baselines
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, TEST
from promptkit.methods.ccs.discovery import Discovery, Pick
from promptkit.methods.ccs.probes import directions
from promptkit.methods.ccs.reader import NliScorer
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.models.asking import normalised
from promptkit.models.weights import ABSENT
from promptkit.prompts.example import Example

RANDOM_DRAWS = 20

Controls = list[tuple[str, PlacedProbe]]


def log_probs(probe: PlacedProbe) -> np.ndarray:
    """(test rows, labels) log-probabilities. A label outside a row's set gets ABSENT."""
    sets = probe.sets
    scores = np.full((len(sets.rows[TEST]), len(sets.task.labels)), ABSENT)
    np.put_along_axis(scores, sets.stated_labels(TEST), probe.scores(TEST)[:, 0], axis=1)
    return normalised(scores)


def fit(discovery: Discovery, pick: Pick) -> tuple[Controls, list[Example]]:
    """The control probes by name, and the rows whose labels the supervised one learnt."""
    sets, probe, eligible = discovery.sets, pick.probe, _same_template(discovery, pick)
    pairs = [discovery.states(PAIRS, template) for template in range(len(sets.pvps))]

    def random(draw: int) -> PlacedProbe:
        readouts = [
            directions.random_directions(states, [sets.seed, draw, template]).unit(states)
            for template, states in enumerate(pairs)
        ]
        return discovery.pick(readouts, eligible).probe

    tpc = discovery.pick([sets.fit("tpc", states) for states in pairs], eligible).probe
    controls = [*(("random", random(draw)) for draw in range(RANDOM_DRAWS)), ("tpc", tpc)]
    states = np.concatenate([probe.states(split) for split in (PAIRS, HELD_OUT)], axis=1)
    gold = np.concatenate([sets.gold(split) for split in (PAIRS, HELD_OUT)])
    gold[np.isnan(states[0, :, 0, 0, 0])] = -1
    if len(set(gold) - {-1}) < 2:
        return controls, []
    controls.append(("supervised", replace(probe, readout=sets.fit("logistic", states, gold))))
    return controls, list(compress([*sets.rows[PAIRS], *sets.rows[HELD_OUT]], gold >= 0))


def run(controls: Controls, probe: PlacedProbe, nli: NliScorer | None) -> dict[str, float]:
    """Each control's test accuracy by name."""
    sets, templates = probe.sets, probe.templates
    named = [(name, control.scores(TEST)) for name, control in controls]
    if sets.reader.has_zero_shot:
        named.append(("zero_shot", sets.zero_shot(TEST, templates, calibrate=False)))
        named.append(("zero_shot_calibrated", sets.zero_shot(TEST, templates)))
    else:
        warn(f"{sets.reader.model.name} has no LM head, so there is no zero-shot control.")
    if nli:
        named.append(("zero_shot_nli", sets.zero_shot(TEST, templates, nli=nli)))
    if "supervised" not in dict(controls):
        warn("There is no supervised control: its training rows would need labels.")
    return baselines.accuracies(named, sets.gold(TEST))


def by_layer(discovery: Discovery, chosen: Pick) -> Iterator[dict[str, float]]:
    """What the same choice would have given, had each layer been the only one."""
    sets, informative = discovery.sets, _same_template(discovery, chosen)
    for index, layer in enumerate(sets.reader.layers):
        if (eligible := informative & (np.arange(informative.shape[1]) == index)).any():
            pick = discovery.pick(discovery.fitted, eligible)
            accuracy = baselines.accuracy(sets.test_credit(pick.probe.scores(TEST)))
            if np.isfinite([pick.loss, accuracy]).all():
                yield {"layer": layer, "loss": pick.loss, "accuracy": accuracy}


def _same_template(discovery: Discovery, pick: Pick) -> np.ndarray:
    """(templates, layers) mask of the pick's template, as others would need more model passes."""
    informative = discovery.informative
    return informative & (np.arange(len(informative)) == pick.probe.template)[:, None]
