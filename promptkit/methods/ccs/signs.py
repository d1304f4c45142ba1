"""Which side of a probe is true. The unsupervised losses cannot say."""

from dataclasses import dataclass

import numpy as np

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.ccs.baselines import by_template
from promptkit.methods.ccs.contrast_sets import ALL_TEMPLATES, HELD_OUT, PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.probes.readout import Readout

SOURCES = {
    "labels": "labels",
    "zero-shot": "zero-shot agreement",
    "conjunction": "conjunctions",
    "best-of-two": "test labels",
}


@dataclass(frozen=True)
class PlacedProbe:
    """One probe, with the layer and templates that it reads."""

    sets: ContrastSets
    readout: Readout
    layer: int = 0
    """An index into the reader's layers."""
    template: int | None = None
    """The template's number, or None if the probe reads them all."""

    @property
    def templates(self) -> slice:
        return ALL_TEMPLATES if self.template is None else slice(self.template, self.template + 1)

    def states(self, split: str) -> np.ndarray:
        return self.sets.states(split, self.templates)[self.layer : self.layer + 1]

    def scores(self, split: str) -> np.ndarray:
        """(rows, templates, answers), with no sign applied."""
        return self.readout.scores(self.states(split))[0]


def check(sets: ContrastSets) -> None:
    """Refuse a sign rule that this task or model cannot follow."""
    if sets.sign_rule == "conjunction" and len(sets.task.labels) > 2:
        raise InputError("--sign conjunction needs two classes. Use labels or zero-shot.")
    if sets.sign_rule == "best-of-two" and not sets.rows[TEST]:
        raise InputError("--sign best-of-two needs labelled test rows.")
    if sets.sign_rule == "zero-shot" and not sets.reader.has_zero_shot:
        raise InputError(
            f"{sets.reader.model.name} has no trained language-model head, so it has no "
            "zero-shot answers to take the sign from. Give labels, or --sign conjunction."
        )


def agreeing_sign(scores: np.ndarray, answers: np.ndarray) -> float:
    """The sign under which (rows, templates, answers) scores favour (rows, templates) answers."""
    contrasts = scores - scores.mean(axis=-1, keepdims=True)
    leads = np.take_along_axis(contrasts, answers[..., None], axis=-1)
    # One vote a row, so that a few confident rows do not outvote the rest. Size breaks a tie.
    margin = np.nansum(np.sign(leads)) or np.nansum(leads)
    return 1.0 if margin >= 0 else -1.0


def conjunction_evidence(scores: np.ndarray) -> np.ndarray:
    """From (rows, and/or, first, second) scores: above 0 if true statements score higher.

    Of two opposite statements, the OR is true and the AND false. Of a statement and itself, they
    are alike, so that gap is only what the words "or" and "and" add, and is taken off.
    """
    gaps = scores[:, 1] - scores[:, 0]
    return gaps[:, 0, 1] + gaps[:, 1, 0] - gaps[:, 0, 0] - gaps[:, 1, 1]


def signs(probe: PlacedProbe) -> np.ndarray:
    """(templates, 1) signs by the sign rule. Only the paper's best-of-two lets them differ."""
    sets, rule = probe.sets, probe.sets.sign_rule
    if rule == "best-of-two":
        scores = probe.scores(TEST)
        unflipped, flipped = (by_template(sets.test_credit(sign * scores)) for sign in (1, -1))
        return np.where(flipped > unflipped, -1.0, 1.0)[:, None]
    if rule == "labels":
        sign = agreeing_sign(probe.scores(HELD_OUT), sets.gold(HELD_OUT)[:, None])
    elif rule == "zero-shot":
        answers = np.nan_to_num(sets.zero_shot(PAIRS, probe.templates)).argmax(axis=-1)
        sign = agreeing_sign(probe.scores(PAIRS), answers)
    else:
        sign = 1.0 if _conjunctions(probe).mean() >= 0 else -1.0
    return np.full((len(sets.pvps[probe.templates]), 1), sign)


def warn_if_doubtful(probe: PlacedProbe) -> None:
    """Warn if the conjunction rule's evidence is within two standard errors of none."""
    if probe.sets.sign_rule == "conjunction":
        evidence = _conjunctions(probe)
        if abs(evidence.mean()) <= 2 * evidence.std() / np.sqrt(len(evidence)):
            warn("The conjunctions favour neither side clearly, so the sign may be wrong.")


def _conjunctions(probe: PlacedProbe) -> np.ndarray:
    sets, layer = probe.sets, slice(probe.layer, probe.layer + 1)
    numbers = range(len(sets.pvps))[probe.templates]
    scores = [probe.readout.scores(sets.compounds(n)[layer])[0] for n in numbers]
    return conjunction_evidence(np.concatenate(scores))
