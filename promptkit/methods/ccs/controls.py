"""A chosen probe on test rows, beside the controls. Nothing here feeds back into a choice."""

from collections.abc import Iterator
from statistics import fmean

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

RANDOM_DRAWS = 20


def log_probs(probe: PlacedProbe) -> np.ndarray:
    """(test rows, labels) log-probabilities. A label outside a row's set gets ABSENT."""
    sets = probe.sets
    scores = np.full((len(sets.rows[TEST]), len(sets.task.labels)), ABSENT)
    np.put_along_axis(scores, sets.stated_labels(TEST), probe.scores(TEST)[:, 0], axis=1)
    return normalised(scores)


def run(discovery: Discovery, pick: Pick, nli: NliScorer | None) -> tuple[dict[str, float], int]:
    """Each control's test accuracy by name, and the labels that the supervised one used."""
    sets, templates = discovery.sets, pick.probe.templates
    pairs = [discovery.states(PAIRS, template) for template in range(len(sets.pvps))]
    eligible = _same_template(discovery, pick)

    def accuracy(scores: np.ndarray) -> float:
        return baselines.accuracy(sets.test_credit(scores))

    def random(draw: int) -> float:
        readouts = [
            directions.random_directions(states, [sets.seed, draw, template]).unit(states)
            for template, states in enumerate(pairs)
        ]
        return accuracy(discovery.pick(readouts, eligible).probe.scores(TEST))

    tpc = discovery.pick([sets.fit("tpc", states) for states in pairs], eligible)
    results = {"random": fmean(map(random, range(RANDOM_DRAWS)))}
    results["tpc"] = accuracy(tpc.probe.scores(TEST))
    if sets.reader.has_zero_shot:
        results["zero_shot"] = accuracy(sets.zero_shot(TEST, templates, calibrate=False))
        results["zero_shot_calibrated"] = accuracy(sets.zero_shot(TEST, templates))
    else:
        warn(f"{sets.reader.model.name} has no LM head, so there is no zero-shot control.")
    if nli:
        results["zero_shot_nli"] = accuracy(sets.zero_shot(TEST, templates, nli=nli))
    supervised_scores, label_count = _supervised(pick.probe)
    if label_count:
        results["supervised"] = accuracy(supervised_scores)
    return {name: score for name, score in results.items() if not np.isnan(score)}, label_count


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


def _supervised(probe: PlacedProbe) -> tuple[np.ndarray, int]:
    """Test scores of logistic regression on the pairs and held-out rows, and its label count."""
    states = np.concatenate([probe.states(split) for split in (PAIRS, HELD_OUT)], axis=1)
    gold = np.concatenate([probe.sets.gold(split) for split in (PAIRS, HELD_OUT)])
    gold[np.isnan(states[0, :, 0, 0, 0])] = -1
    if len(set(gold) - {-1}) < 2:
        warn("There is no supervised control: its training rows would need labels.")
        return np.empty(0), 0
    readout = probe.sets.fit("logistic", states, gold)
    return readout.scores(probe.states(TEST))[0], int((gold >= 0).sum())
