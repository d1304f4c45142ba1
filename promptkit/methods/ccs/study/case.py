"""One model on one task: a probe fitted on all its templates at one layer, and its test score."""

from dataclasses import dataclass, replace

import numpy as np

from promptkit.methods.ccs import rewording, signs
from promptkit.methods.ccs.baselines import credit
from promptkit.methods.ccs.contrast_states import HELD_OUT, PAIRS, TEST, Material
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes import methods
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.signs import Placed
from promptkit.runs.trials import Trials

EVERY = slice(None)


@dataclass(frozen=True)
class Case:
    material: Material
    with_labels: bool
    trials: Trials

    @property
    def sign_rule(self) -> str:
        return self.material.probing.sign_rule(self.with_labels)

    @property
    def test_gold(self) -> np.ndarray:
        return self.material.gold(TEST)

    def can_fit(self, method: str) -> bool:
        return method not in SUPERVISED or bool((self._ceiling_gold >= 0).any())

    def fit(self, method: str) -> Readout:
        """At each of the reader's layers. The supervised ones are given the pairs' labels too."""

        def work(_: str) -> dict[str, np.ndarray]:
            material = self.material
            if method not in SUPERVISED:
                return methods.fit(method, material.states(PAIRS), material.seed).arrays()
            states = np.concatenate([material.states(PAIRS), material.states(HELD_OUT)], axis=1)
            return methods.fit(method, states, material.seed, self._ceiling_gold).arrays()

        return Readout.from_arrays(self.trials.map("probes", [method], work)[0])

    def signs(self, readout: Readout, layer: int = 0) -> np.ndarray:
        return signs.signs(self.sign_rule, Placed(self.material, readout, layer))

    def test_scores(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        """(rows, templates, choices), under the sign rule unless the probe is `signed` already."""
        scores = Placed(self.material, readout, layer).scores(TEST)
        return scores if signed else scores * self.signs(readout, layer)

    def credit(self, readout: Readout, layer: int = 0, signed: bool = False) -> np.ndarray:
        return credit(self.test_scores(readout, layer, signed), self.test_gold)

    def method_credit(self, method: str) -> np.ndarray:
        return self.credit(self.fit(method), signed=method in SUPERVISED)

    def zero_shot_credit(self, calibrate: bool = True) -> np.ndarray:
        return credit(self.material.zero_shot(TEST, EVERY, calibrate), self.test_gold)

    def variant(self, name: str, change: rewording.Change | None, first: int | None) -> "Case":
        """With the `first` templates reworded."""
        return self.on(name, self.material.reworded(change, first))

    def on(self, name: str, material: Material) -> "Case":
        return replace(self, material=material, trials=self.trials.within(name))

    @property
    def _ceiling_gold(self) -> np.ndarray:
        return np.concatenate([self.material.gold(PAIRS), self.material.gold(HELD_OUT)])
