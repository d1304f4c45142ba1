"""One model on one task: a probe fitted on all its templates at one layer, and its test score."""

from dataclasses import dataclass, replace

import numpy as np

from promptkit.methods.ccs import signs
from promptkit.methods.ccs.baselines import credit
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.runs.trials import Trials

ALL_TEMPLATES = slice(None)


@dataclass(frozen=True)
class Case:
    """Fits and scores probes for one model and task. Each fit is saved as a trial."""

    sets: ContrastSets
    trials: Trials

    @property
    def test_gold(self) -> np.ndarray:
        return self.sets.gold(TEST)

    def can_fit(self, method: str) -> bool:
        return method not in SUPERVISED or bool((self._training_gold >= 0).any())

    def fit(self, method: str) -> Readout:
        """A probe at each of the reader's layers. A supervised one gets the pairs' labels too."""

        def work(_: str) -> dict[str, np.ndarray]:
            sets = self.sets
            if method not in SUPERVISED:
                return sets.fit(method, sets.states(PAIRS)).arrays()
            states = np.concatenate([sets.states(PAIRS), sets.states(HELD_OUT)], axis=1)
            return sets.fit(method, states, self._training_gold).arrays()

        return Readout.from_arrays(self.trials.map("probes", [method], work)[0])

    def signs(self, readout: Readout, layer: int = 0) -> np.ndarray:
        return signs.signs(PlacedProbe(self.sets, readout, layer))

    def test_scores(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        """(rows, templates, answers), under the sign rule unless the probe is `signed` already."""
        scores = PlacedProbe(self.sets, readout, layer).scores(TEST)
        return scores if signed else scores * self.signs(readout, layer)

    def credit(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        return credit(self.test_scores(readout, layer, signed), self.test_gold)

    def method_credit(self, method: str) -> np.ndarray:
        return self.credit(self.fit(method), signed=method in SUPERVISED)

    def zero_shot_credit(self, calibrate: bool = True) -> np.ndarray:
        return credit(self.sets.zero_shot(TEST, ALL_TEMPLATES, calibrate), self.test_gold)

    def using(self, name: str, sets: ContrastSets) -> "Case":
        """The same case on other contrast sets, with its trials saved under `name`."""
        return replace(self, sets=sets, trials=self.trials.within(name))

    @property
    def _training_gold(self) -> np.ndarray:
        return np.concatenate([self.sets.gold(PAIRS), self.sets.gold(HELD_OUT)])
