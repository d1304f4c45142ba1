"""From a probe for each template and layer to the one that is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from promptkit.data.splits import spread
from promptkit.errors import InputError
from promptkit.methods.ccs import signs
from promptkit.methods.ccs.choice import Chooser
from promptkit.methods.ccs.contrast_states import HELD_OUT, PAIRS, Material
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probe import Probe
from promptkit.methods.ccs.probes import ccs, methods
from promptkit.methods.ccs.probes.readout import UNLABELLED_SCALE, Readout
from promptkit.methods.ccs.signs import Placed
from promptkit.runs.trials import Trials
from promptkit.selection import criteria

FOLDS = 8


@dataclass(frozen=True)
class Pick:
    probe: Placed
    """Signed and scaled, so that its scores are logits."""
    sign: int
    loss: float


@dataclass(frozen=True)
class Discovery:
    material: Material
    with_labels: bool
    """Whether the held-out rows' labels make the choice."""
    trials: Trials

    @property
    def sign_rule(self) -> str:
        return self.material.probing.sign_rule(self.with_labels)

    @cached_property
    def informative(self) -> np.ndarray:
        """(templates, layers)"""
        found = self.material.normalisers.informative.T
        if not found.any():
            raise InputError(
                "Every row gives the same hidden states here. Are the texts all alike? "
                "If not, choose other --layers or another --position."
            )
        return found

    def of(self, split: str, template: int) -> np.ndarray:
        return self.material.states(split)[:, :, template : template + 1]

    @cached_property
    def fitted(self) -> list[Readout]:
        """For each template, a probe at each layer."""
        material, method = self.material, self.material.probing.method
        split, gold = PAIRS, None
        if method in SUPERVISED:
            split, gold = HELD_OUT, material.gold(HELD_OUT)
            gold[self._choosing] = -1
        material.states(split)  # Read by all the processes together, before they part.

        def fit(template: int) -> dict[str, np.ndarray]:
            return methods.fit(method, self.of(split, template), material.seed, gold).arrays()

        found = self.trials.map("fitting-probes", range(len(material.pvps)), fit)
        return list(map(Readout.from_arrays, found))

    def held_out_losses(self, readouts: Sequence[Readout]) -> np.ndarray:
        """(templates, layers)"""
        return np.stack([ccs.loss_on(self.of(HELD_OUT, n), one) for n, one in enumerate(readouts)])

    def pick(self, readouts: Sequence[Readout], among: np.ndarray | None = None) -> Pick:
        """Choose among probes for each template and layer, however they were found."""
        among = self.informative if among is None else among
        units, places = self._units(readouts), np.argwhere(among)
        if self.with_labels:
            choice = self._chooser(units, among).choose(self._gold)
            losses, best, scale = choice.losses, choice.probe, choice.scale
        else:
            losses = np.nan_to_num(self.held_out_losses(readouts)[among], nan=np.inf)
            best, scale = int(losses.argmin()), UNLABELLED_SCALE
        template, layer = map(int, places[best])
        probe = Placed(self.material, units[template].at(layer), layer, template)
        if self.sign_rule != "labels":
            scale = abs(scale) * signs.signs(self.sign_rule, probe).item()
        signed = replace(probe, readout=probe.readout.scaled(scale))
        return Pick(signed, int(np.sign(scale)), float(losses[best]))

    def p_value(self) -> float:
        chooser = self._chooser(self._units(self.fitted), self.informative)
        return chooser.p_value(self._gold, self.material.seed)

    def probe(self, pick: Pick) -> Probe:
        material, placed = self.material, pick.probe
        layers = [material.reader.layers[placed.layer]]
        return Probe(
            material.task,
            replace(material.reader, wanted_layers=layers, folder=None),
            material.pvps[placed.templates][0],
            material.normalisers.at(placed.layer, placed.templates),
            placed.readout,
            material.blind(PAIRS),
        )

    @cached_property
    def _choosing(self) -> list[int]:
        """The held-out rows that choose. A supervised probe is fitted on the other half."""
        gold = self.material.gold(HELD_OUT)
        if self.material.probing.method not in SUPERVISED:
            return list(range(len(gold)))
        return sorted(spread(gold.tolist())[len(gold) // 2 :])

    @property
    def _gold(self) -> np.ndarray:
        return self.material.gold(HELD_OUT)[self._choosing]

    def _units(self, readouts: Sequence[Readout]) -> list[Readout]:
        return [one.unit(self.of(PAIRS, n)) for n, one in enumerate(readouts)]

    def _chooser(self, units: Sequence[Readout], among: np.ndarray) -> Chooser:
        material = self.material
        scores = np.stack([one.scores(self.of(HELD_OUT, n)) for n, one in enumerate(units)])
        schedule = criteria.schedule(
            material.probing.criterion, self._gold.tolist(), FOLDS, material.choices
        )
        return Chooser(scores[among][:, self._choosing, 0], schedule)
