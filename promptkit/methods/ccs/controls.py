"""A chosen probe on test rows, beside the controls. Nothing here feeds back into a choice."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from promptkit.feedback import warn
from promptkit.methods.ccs import baselines
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, TEST
from promptkit.methods.ccs.discovery import Discovery, Pick
from promptkit.methods.ccs.probes import directions
from promptkit.methods.ccs.reader import Judge
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.models.asking import normalised
from promptkit.models.weights import ABSENT

RANDOM_DRAWS = 20


def log_probs(probe: PlacedProbe) -> np.ndarray:
    """(test rows, labels) log-probabilities. A label that a row was not stated with gets none."""
    sets = probe.sets
    scores = np.full((len(sets.rows[TEST]), len(sets.task.labels)), ABSENT)
    np.put_along_axis(scores, sets.answers(TEST), probe.scores(TEST)[:, 0], axis=1)
    return normalised(scores)


def controls(discovery: Discovery, pick: Pick, judge: Judge | None) -> tuple[dict[str, float], int]:
    """Each control's test accuracy by name, and the labels that the supervised one used."""
    sets, templates = discovery.sets, pick.probe.templates
    pairs = [discovery.of(PAIRS, number) for number in range(len(sets.pvps))]

    among = _under_its_template(discovery, pick)

    def accuracy(scores: np.ndarray) -> float:
        return baselines.accuracy(baselines.credit(scores, sets.gold(TEST)))

    def random(draw: int) -> float:
        drawn = [
            directions.random_directions(own, [sets.seed, draw, number]).unit(own)
            for number, own in enumerate(pairs)
        ]
        return accuracy(discovery.pick(drawn, among).probe.scores(TEST))

    top = discovery.pick([sets.fit("tpc", own) for own in pairs], among)
    found = {"random": fmean(map(random, range(RANDOM_DRAWS)))}
    found["tpc"] = accuracy(top.probe.scores(TEST))
    if sets.reader.answers:
        found["zero_shot"] = accuracy(sets.zero_shot(TEST, templates, calibrate=False))
        found["zero_shot_calibrated"] = accuracy(sets.zero_shot(TEST, templates))
    else:
        warn(f"{sets.reader.model.name} has no LM head, so there is no zero-shot control.")
    if judge:
        found["zero_shot_nli"] = accuracy(sets.zero_shot(TEST, templates, judge=judge))
    ceiling, labels = _ceiling(pick.probe)
    if labels:
        found["supervised"] = accuracy(ceiling)
    return {name: score for name, score in found.items() if not np.isnan(score)}, labels


def by_layer(discovery: Discovery, chosen: Pick) -> Iterator[dict[str, float]]:
    """What the same choice would have given, had each layer been the only one."""
    sets, informative = discovery.sets, _under_its_template(discovery, chosen)
    for place, layer in enumerate(sets.reader.layers):
        if (among := informative & (np.arange(informative.shape[1]) == place)).any():
            pick = discovery.pick(discovery.fitted, among)
            credit = baselines.credit(pick.probe.scores(TEST), sets.gold(TEST))
            row = {"layer": layer, "loss": pick.loss, "accuracy": baselines.accuracy(credit)}
            if np.isfinite(list(row.values())).all():
                yield row


def _under_its_template(discovery: Discovery, pick: Pick) -> np.ndarray:
    """(templates, layers): where a control may choose. Another template would mean another pass."""
    informative = discovery.informative
    return informative & (np.arange(len(informative)) == pick.probe.template)[:, None]


def _ceiling(probe: PlacedProbe) -> tuple[np.ndarray, int]:
    """Test scores from logistic regression on the pairs and held-out rows, with their labels."""
    states = np.concatenate([probe.states(split) for split in (PAIRS, HELD_OUT)], axis=1)
    gold = np.concatenate([probe.sets.gold(split) for split in (PAIRS, HELD_OUT)])
    gold[np.isnan(states[0, :, 0, 0, 0])] = -1
    if len(set(gold) - {-1}) < 2:
        warn("There is no supervised control: its training rows would need labels.")
        return np.empty(0), 0
    readout = probe.sets.fit("logistic", states, gold)
    return readout.scores(probe.states(TEST))[0], int((gold >= 0).sum())
