"""From unlabelled rows to a direction for each template and layer, and then to one probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from promptkit.data.targets import label_ids
from promptkit.errors import InputError
from promptkit.models.scoring import Prompted
from promptkit.probing import baselines, ccs
from promptkit.probing.choice import Chooser, agreeing_sign
from promptkit.probing.contrast import Normaliser, can_state, contrast_states
from promptkit.probing.probe import Probe
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection.criteria import Schedule

FEWEST_PAIRS = 4

# With no labels to set it, scores of unit spread are read as logits of this size.
_UNLABELLED_SCALE = 2.0


@dataclass(frozen=True)
class Pick:
    template: int
    layer: int
    direction: np.ndarray
    """Signed and scaled: its product with normalised states gives logits."""
    sign: int
    losses: np.ndarray
    """(templates, layers), infinite for a layer that tells no rows apart."""


class Discovery:
    """`held_out` rows never shape a direction. With a schedule, their labels make the choice."""

    def __init__(
        self,
        task: Task,
        prompts: Sequence[Prompted],
        pairs: Sequence[Example],
        held_out: Sequence[Example],
        schedule: Schedule | None,
        trials: Trials,
        seed: int,
    ) -> None:
        self.task, self.prompts, self.schedule = task, prompts, schedule
        self.pairs, self.held_out, self.trials, self.seed = pairs, held_out, trials, seed
        for prompted in prompts:
            for rows, least in ((pairs, FEWEST_PAIRS), (held_out, 1)):
                if sum(can_state(prompted, row) for row in rows) < least:
                    raise InputError(
                        f"Too few rows suit {prompted.pvp!r}: CCS needs {FEWEST_PAIRS} to fit "
                        "and some to hold out. Give more rows or raise --pairs."
                    )
        self._zero_shot: dict[int, np.ndarray] = {}

    def raw_states(self, name: str, rows: Sequence[Example]) -> list[np.ndarray]:
        """For each template, (rows, labels, layers, hidden), with NaN for a row that it skips."""

        def read(template: int) -> dict[str, np.ndarray]:
            prompted = self.prompts[template]
            stated = [index for index, row in enumerate(rows) if can_state(prompted, row)]
            # Where it states none, a pair is read only to learn the states' shape.
            sample = [rows[i] for i in stated] or [r for r in self.pairs if can_state(prompted, r)][
                :1
            ]
            found = contrast_states(prompted, sample)
            states = np.full((len(rows), *found.shape[1:]), np.nan, dtype=np.float32)
            states[stated] = found[: len(stated)]
            return {"states": states}

        results = self.trials.map(f"reading-{name}", range(len(self.prompts)), read)
        return [result["states"] for result in results]

    def states(self, name: str, rows: Sequence[Example]) -> list[np.ndarray]:
        """For each template, normalised, as (layers, rows, labels, hidden)."""
        return self._normalised(self.raw_states(name, rows))

    @cached_property
    def _raw_pairs(self) -> list[np.ndarray]:
        return self.raw_states("pairs", self.pairs)

    @cached_property
    def normalisers(self) -> list[Normaliser]:
        return [Normaliser.fit(raw[~np.isnan(raw[:, 0, 0, 0])]) for raw in self._raw_pairs]

    @cached_property
    def pair_states(self) -> list[np.ndarray]:
        return self._normalised(self._raw_pairs)

    @cached_property
    def fitting_states(self) -> list[np.ndarray]:
        return [stated(states) for states in self.pair_states]

    @cached_property
    def held_out_states(self) -> list[np.ndarray]:
        return self.states("held-out-rows", self.held_out)

    @cached_property
    def directions(self) -> list[ccs.Directions]:
        def fit(template: int) -> dict[str, np.ndarray]:
            return vars(ccs.fit_ccs(self.fitting_states[template], self.seed))

        results = self.trials.map("fitting-probes", range(len(self.prompts)), fit)
        return [ccs.Directions(**result) for result in results]

    @cached_property
    def informative(self) -> np.ndarray:
        """(templates, layers)"""
        found = np.stack([normaliser.informative for normaliser in self.normalisers])
        if not found.any():
            raise InputError("Every row gives the same hidden states. Are the texts all alike?")
        return found

    def ccs_losses(self, directions: Sequence[ccs.Directions]) -> np.ndarray:
        """(templates, layers), on the held-out rows."""
        views = zip(self.held_out_states, directions, strict=True)
        return np.stack([ccs.held_out_loss(stated(states), found) for states, found in views])

    def pick_ccs(self) -> Pick:
        return self.pick([found.weights for found in self.directions], self.directions)

    def pick(
        self, weights: Sequence[np.ndarray], fitted: Sequence[ccs.Directions] | None = None
    ) -> Pick:
        """Choose among (layers, hidden) directions for each template, however they were found."""
        units = self._unit_spread(weights)
        losses = np.full(self.informative.shape, np.inf)
        if self.schedule is not None:
            choice = self.chooser(weights).choose(label_ids(self.held_out, self.task))
            losses[self.informative] = choice.losses
            template, layer = map(int, np.argwhere(self.informative)[choice.probe])
            scale = choice.scale
        else:
            unbiased = [ccs.Directions(_UNLABELLED_SCALE * u, np.zeros(len(u))) for u in units]
            losses[self.informative] = self.ccs_losses(fitted or unbiased)[self.informative]
            template, layer = map(int, np.unravel_index(losses.argmin(), losses.shape))
            scores = self.fitting_states[template][layer] @ units[template][layer]
            answers = self.zero_shot_on_pairs(template)
            scale = _UNLABELLED_SCALE * agreeing_sign(
                scores, baselines.calibrated(answers, answers)
            )
        return Pick(template, layer, scale * units[template][layer], int(np.sign(scale)), losses)

    def chooser(self, weights: Sequence[np.ndarray]) -> Chooser:
        assert self.schedule is not None
        views = zip(self.held_out_states, self._unit_spread(weights), strict=True)
        scores = np.stack([np.einsum("lrch,lh->lrc", states, unit) for states, unit in views])
        return Chooser(scores[self.informative], self.schedule)

    def zero_shot_on_pairs(self, template: int) -> np.ndarray:
        """(stated pairs, labels)"""
        if template not in self._zero_shot:
            prompted = self.prompts[template]
            rows = [row for row in self.pairs if can_state(prompted, row)]
            (result,) = self.trials.map(
                "zero-shot-pairs", [template], lambda _: {"scores": prompted.scores(rows)}
            )
            self._zero_shot[template] = result["scores"]
        return self._zero_shot[template]

    def probe(self, pick: Pick) -> Probe:
        normaliser = self.normalisers[pick.template].layer(pick.layer)
        prompted = self.prompts[pick.template]
        return Probe(self.task, prompted, pick.layer, normaliser, pick.direction, self.pairs)

    def _normalised(self, raw: Sequence[np.ndarray]) -> list[np.ndarray]:
        views = zip(self.normalisers, raw, strict=True)
        return [normaliser(states).transpose(2, 0, 1, 3) for normaliser, states in views]

    def _unit_spread(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        units = []
        for states, found in zip(self.fitting_states, weights, strict=True):
            scores = np.einsum("lrch,lh->lrc", states, found)
            spread = (scores - scores.mean(axis=2, keepdims=True)).std(axis=(1, 2))[:, None]
            units.append(np.divide(found, spread, out=np.zeros_like(found), where=spread > 0))
        return units


def stated(states: np.ndarray) -> np.ndarray:
    """(layers, rows, labels, hidden) without the rows that the template skipped."""
    return states[:, ~np.isnan(states[0, :, 0, 0])]
