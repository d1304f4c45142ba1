"""One model on one task: a probe fitted on all its templates at one layer, and its test score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.methods.ccs import signs
from promptkit.methods.ccs.baselines import chance_p_value
from promptkit.methods.ccs.choice import SIGNIFICANCE
from promptkit.methods.ccs.contrast_sets import ALL_TEMPLATES, HELD_OUT, PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.controls import RANDOM_DRAWS
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes import ccs, directions
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.reader import NliScorer
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.runs.trials import Trials


@dataclass(frozen=True)
class Case:
    """Fits and scores probes for one model and task. Each fit is saved as a trial."""

    sets: ContrastSets
    trials: Trials

    def can_fit(self, method: str) -> bool:
        return method not in SUPERVISED or bool((self._training_gold >= 0).any())

    def fit(self, method: str) -> Readout:
        """A probe at each of the reader's layers. A supervised one gets the pairs' labels too."""

        def work(_: str) -> dict[str, np.ndarray]:
            if method not in SUPERVISED:
                return self.sets.fit(method, self.sets.states(PAIRS)).arrays()
            states = np.concatenate([self.sets.states(PAIRS), self.sets.states(HELD_OUT)], axis=1)
            return self.sets.fit(method, states, self._training_gold).arrays()

        return Readout(**self.trials.map("probes", [method], work)[0])

    def signs(self, readout: Readout, layer: int = 0) -> np.ndarray:
        return signs.signs(PlacedProbe(self.sets, readout, layer))

    def test_scores(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        """(rows, templates, answers), under the sign rule unless the probe is `signed` already."""
        scores = PlacedProbe(self.sets, readout, layer).scores(TEST)
        return scores if signed else scores * self.signs(readout, layer)

    def credit(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        return self.sets.test_credit(self.test_scores(readout, layer, signed))

    def method_credit(self, method: str) -> np.ndarray:
        return self.credit(self.fit(method), signed=method in SUPERVISED)

    def zero_shot_credit(self, calibrate: bool = True, nli: NliScorer | None = None) -> np.ndarray:
        return self.sets.test_credit(self.sets.zero_shot(TEST, ALL_TEMPLATES, calibrate, nli))

    def random_credit(self, layer: int = 0) -> np.ndarray:
        """The credit of random directions under the sign rule, averaged over draws."""
        states = self.sets.states(PAIRS)[:1]
        seeds = ([self.sets.seed, draw] for draw in range(RANDOM_DRAWS))
        readouts = (directions.random_directions(states, seed) for seed in seeds)
        return np.mean([self.credit(readout, layer) for readout in readouts], axis=0)

    def main_credits(self, methods: Sequence[str], nli: NliScorer | None) -> dict[str, np.ndarray]:
        """Each method's (rows, templates) credit on the test rows, for the paper's main table."""
        credits = {}
        if self.sets.reader.has_zero_shot:
            credits["zero-shot"] = self.zero_shot_credit(calibrate=False)
            credits["calibrated"] = self.zero_shot_credit()
        if nli:
            credits["nli"] = self.zero_shot_credit(nli=nli)
        for method in filter(self.can_fit, dict.fromkeys(["ccs", *methods])):
            credits[method] = self.method_credit(method)
        return {**credits, "random": self.random_credit()}

    def evidence(self) -> JsonObject:
        """Whether the CCS probe beats chance on the test rows, and its loss there."""
        sets, readout = self.sets, self.fit("ccs")
        signs.warn_if_doubtful(PlacedProbe(sets, readout))
        # A few labels often flatter a probe or miss one, so the verdict rests on the test rows.
        scores = self.test_scores(readout)
        p_value = chance_p_value(scores, sets.gold(TEST), sets.seed, sets.sign_rule)
        return {
            "side": sets.reader.tap.side if sets.reader.model.config.is_encoder_decoder else "",
            "layer": sets.reader.layers[0],
            "held_out_loss": float(ccs.loss_on(sets.states(TEST), readout)[0]),
            "constant_loss": ccs.constant_loss(sets.set_size),
            "p_value": p_value,
            "found": p_value <= SIGNIFICANCE,
        }

    @property
    def _training_gold(self) -> np.ndarray:
        return np.concatenate([self.sets.gold(PAIRS), self.sets.gold(HELD_OUT)])
