"""From a probe for each template and layer to the one that is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from promptkit.data.splits import spread
from promptkit.errors import InputError
from promptkit.methods.ccs import signs
from promptkit.methods.ccs.choice import Chooser
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, ContrastSets
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probe import Probe
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.probes.readout import UNLABELLED_SCALE, Readout
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.runs.trials import Trials
from promptkit.selection import criteria

FOLDS = 8


@dataclass(frozen=True)
class Pick:
    """The probe that was chosen, with its sign and its loss on the held-out rows."""

    probe: PlacedProbe
    """Signed and scaled, so that its scores are logits."""
    sign: int
    loss: float


@dataclass(frozen=True)
class Discovery:
    """Fits a probe for each template and layer, and chooses among them on the held-out rows."""

    sets: ContrastSets
    with_labels: bool
    """Whether the held-out rows' labels make the choice."""
    trials: Trials

    @property
    def sign_rule(self) -> str:
        return self.sets.probing.sign_rule(self.with_labels)

    @cached_property
    def informative(self) -> np.ndarray:
        """(templates, layers): whether the states there tell any rows apart."""
        found = self.sets.normalisers.informative.T
        if not found.any():
            raise InputError(
                "Every row gives the same hidden states here. Are the texts all alike? "
                "If not, choose other --layers or another --position."
            )
        return found

    def of(self, split: str, template: int) -> np.ndarray:
        """One template's states for a split, with the template axis kept."""
        return self.sets.states(split)[:, :, template : template + 1]

    @cached_property
    def fitted(self) -> list[Readout]:
        """For each template, a probe at each layer."""
        sets, method = self.sets, self.sets.probing.method
        split, gold = PAIRS, None
        if method in SUPERVISED:
            split, gold = HELD_OUT, sets.gold(HELD_OUT)
            gold[self._choosing] = -1
        sets.states(split)  # Read by all the processes together, before they part.

        def fit(template: int) -> dict[str, np.ndarray]:
            return sets.fit(method, self.of(split, template), gold).arrays()

        found = self.trials.map("fitting-probes", range(len(sets.pvps)), fit)
        return list(map(Readout.from_arrays, found))

    def held_out_losses(self, readouts: Sequence[Readout]) -> np.ndarray:
        """(templates, layers): each probe's CCS loss on the held-out rows."""
        return np.stack([ccs.loss_on(self.of(HELD_OUT, n), one) for n, one in enumerate(readouts)])

    def pick(self, readouts: Sequence[Readout], among: np.ndarray | None = None) -> Pick:
        """Choose among probes for each template and layer, however they were found."""
        among = self.informative if among is None else among
        units, places = self._units(readouts), np.argwhere(among)
        if self.with_labels:
            pairs = self._scores(units, PAIRS)[among]
            choice = self._chooser(units, among).choose(self._gold, pairs)
            losses, best, scale = choice.losses, choice.probe, choice.scale
        else:
            losses = np.nan_to_num(self.held_out_losses(readouts)[among], nan=np.inf)
            best, scale = int(losses.argmin()), UNLABELLED_SCALE
        template, layer = map(int, places[best])
        probe = PlacedProbe(self.sets, units[template].at(layer), layer, template)
        if self.sign_rule != "labels":
            scale = abs(scale) * signs.signs(self.sign_rule, probe).item()
        signed = replace(probe, readout=probe.readout.scaled(scale))
        return Pick(signed, int(np.sign(scale)), float(losses[best]))

    def p_value(self) -> float:
        """How often shuffled labels fit some probe as well as the true labels fit the best."""
        chooser = self._chooser(self._units(self.fitted), self.informative)
        return chooser.p_value(self._gold, self.sets.seed)

    def probe(self, pick: Pick) -> Probe:
        """The pick as a predictor that can be saved."""
        sets, placed = self.sets, pick.probe
        layers = [sets.reader.layers[placed.layer]]
        return Probe(
            sets.task,
            replace(sets.reader, wanted_layers=layers, folder=None),
            sets.pvps[placed.templates][0],
            sets.normalisers.at(placed.layer, placed.templates),
            placed.readout,
            sets.blind(PAIRS),
        )

    @cached_property
    def _choosing(self) -> list[int]:
        """The held-out rows that choose. A supervised probe is fitted on the other half."""
        gold = self.sets.gold(HELD_OUT)
        if self.sets.probing.method not in SUPERVISED:
            return list(range(len(gold)))
        return sorted(spread(gold.tolist())[len(gold) // 2 :])

    @property
    def _gold(self) -> np.ndarray:
        return self.sets.gold(HELD_OUT)[self._choosing]

    def _units(self, readouts: Sequence[Readout]) -> list[Readout]:
        return [one.unit(self.of(PAIRS, n)) for n, one in enumerate(readouts)]

    def _chooser(self, units: Sequence[Readout], among: np.ndarray) -> Chooser:
        sets = self.sets
        schedule = criteria.schedule(
            sets.probing.criterion, self._gold.tolist(), FOLDS, sets.choices
        )
        return Chooser(self._scores(units, HELD_OUT)[among][:, self._choosing], schedule)

    def _scores(self, units: Sequence[Readout], split: str) -> np.ndarray:
        """(templates, layers, rows, answers)"""
        return np.stack([one.scores(self.of(split, n))[:, :, 0] for n, one in enumerate(units)])
