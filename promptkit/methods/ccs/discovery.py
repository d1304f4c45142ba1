"""Fitting a probe for each template and layer, and choosing the one to save."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from promptkit.data.splits import spread
from promptkit.errors import InputError
from promptkit.methods.ccs import deep_start, signs
from promptkit.methods.ccs.choice import Chooser, leading_shares
from promptkit.methods.ccs.contrast_sets import ALL_TEMPLATES, HELD_OUT, PAIRS, ContrastSets
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.probes.readout import UNLABELLED_SCALE, Readout
from promptkit.methods.ccs.signs import PlacedProbe
from promptkit.runs.trials import Trials
from promptkit.selection import criteria

FOLDS = 8
_AGREEMENT = signs.SOURCES["zero-shot"]


@dataclass(frozen=True)
class Pick:
    """The probe that was chosen, with its sign and its loss on the held-out rows."""

    probe: PlacedProbe
    """Signed and scaled, so that its scores are logits."""
    sign: int
    loss: float


@dataclass(frozen=True)
class Discovery:
    """One task's candidate probes. They are fitted on the pairs, and chosen by `rule`."""

    sets: ContrastSets
    trials: Trials

    @cached_property
    def informative(self) -> np.ndarray:
        """(templates, layers): whether the states there tell any rows apart."""
        informative = self.sets.normalisers.informative.T
        if not informative.any():
            raise InputError(
                "Every row gives the same hidden states here. Are the texts all alike? "
                "If not, choose other --layers or another --position."
            )
        return informative

    @property
    def rule(self) -> str:
        """What chooses the probe. The loss comes last, since any split of the rows can lower it."""
        if self.sets.with_labels:
            return self.sets.probing.criterion
        return _AGREEMENT if self.sets.sign_rule == "zero-shot" else "held-out loss"

    def states(self, split: str, template: int) -> np.ndarray:
        """One template's states for a split, with the template axis kept."""
        return self.sets.states(split)[:, :, template : template + 1]

    @cached_property
    def fitted(self) -> list[Readout]:
        """For each template, a probe at each layer."""
        sets, method = self.sets, self.sets.probing.method
        split, gold = PAIRS, None
        if method in SUPERVISED:
            split, gold = HELD_OUT, sets.gold(HELD_OUT)
            gold[self._choice_rows] = -1
        sets.states(split)  # All processes read the states together, then share out the templates.
        shallow = deep_start.shallow_states(sets) if deep_start.applies(sets) else None

        def fit(template: int) -> dict[str, np.ndarray]:
            states = self.states(split, template)
            if shallow is None:
                return sets.fit(method, states, gold).arrays()
            return deep_start.fit(sets, states, shallow[:, [template]]).arrays()

        trial_results = self.trials.map("fitting-probes", range(len(sets.pvps)), fit)
        return [Readout(**arrays) for arrays in trial_results]

    def held_out_losses(self, readouts: Sequence[Readout]) -> np.ndarray:
        """(templates, layers): each probe's CCS loss on the held-out rows."""
        return np.stack([ccs.loss_on(self.states(HELD_OUT, n), r) for n, r in enumerate(readouts)])

    def pick(self, readouts: Sequence[Readout], eligible: np.ndarray | None = None) -> Pick:
        """Choose one of the probes where the (templates, layers) mask `eligible` is true."""
        eligible = self.informative if eligible is None else eligible
        scaled = self._unit_scaled(readouts)
        if self.sets.with_labels:
            pairs = self._scores(scaled, PAIRS)[eligible]
            best, scale, loss = self._chooser(scaled, eligible).choose(self._gold, pairs)
        else:
            losses = np.nan_to_num(self.held_out_losses(readouts)[eligible], nan=np.inf)
            merits = self._agreement(scaled)[eligible] if self.rule == _AGREEMENT else -losses
            best = int(merits.argmax())
            scale, loss = UNLABELLED_SCALE, float(losses[best])
        template, layer = np.argwhere(eligible)[best].tolist()
        probe = PlacedProbe(self.sets, scaled[template].at(layer), layer, template)
        if self.sets.sign_rule != "labels":
            scale = abs(scale) * signs.signs(probe).item()
        signed = replace(probe, readout=probe.readout.scaled(scale))
        return Pick(signed, int(np.sign(scale)), loss)

    def p_value(self) -> float:
        """How often shuffled labels fit some probe as well as the true labels fit the best."""
        chooser = self._chooser(self._unit_scaled(self.fitted), self.informative)
        return chooser.p_value(self._gold, self.sets.seed)

    @cached_property
    def _choice_rows(self) -> list[int]:
        """The held-out rows that choose. A supervised probe is fitted on the other half."""
        gold = self.sets.gold(HELD_OUT)
        if self.sets.probing.method not in SUPERVISED:
            return list(range(len(gold)))
        return sorted(spread(gold.tolist())[len(gold) // 2 :])

    @property
    def _gold(self) -> np.ndarray:
        return self.sets.gold(HELD_OUT)[self._choice_rows]

    def _agreement(self, readouts: Sequence[Readout]) -> np.ndarray:
        """(templates, layers): the share of pairs answered as zero-shot does, under either sign."""
        scores = np.nan_to_num(self._scores(readouts, PAIRS))
        zero_shot = np.nan_to_num(self.sets.zero_shot(PAIRS, ALL_TEMPLATES)).swapaxes(0, 1)
        same = leading_shares(np.stack([scores, -scores])) * leading_shares(zero_shot)[:, None]
        return same.sum(axis=-1).mean(axis=-1).max(axis=0)

    def _unit_scaled(self, readouts: Sequence[Readout]) -> list[Readout]:
        return [readout.unit(self.states(PAIRS, n)) for n, readout in enumerate(readouts)]

    def _chooser(self, readouts: Sequence[Readout], eligible: np.ndarray) -> Chooser:
        criterion, labels = self.sets.probing.criterion, self._gold.tolist()
        schedule = criteria.schedule(criterion, labels, FOLDS, self.sets.set_size)
        return Chooser(self._scores(readouts, HELD_OUT)[eligible][:, self._choice_rows], schedule)

    def _scores(self, readouts: Sequence[Readout], split: str) -> np.ndarray:
        """Each probe's scores on a split, as (templates, layers, rows, answers)."""
        return np.stack([r.scores(self.states(split, n))[:, :, 0] for n, r in enumerate(readouts)])
