"""One model's normalised states and zero-shot answers for one task's rows."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from promptkit.errors import InputError
from promptkit.methods.ccs import baselines, rewording
from promptkit.methods.ccs.options import Probing
from promptkit.methods.ccs.probes import ccs, methods
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.reader import NliScorer, Reader, stated_rows
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task

FEWEST_PAIRS = 4
PAIRS, HELD_OUT, TEST = "pairs", "held-out", "test"
ALL_TEMPLATES = slice(None)

_COMPOUND_ROWS = 24
_Key = tuple[str | int | None, ...]


@dataclass(frozen=True)
class ContrastSets:
    """A task's rows, each stated with every label, and one model's states and scores for them.

    The rows come in three splits. Probes are fitted on the pairs, chosen on the held-out rows and
    scored on the test rows. The model never sees a label, and a caller of `gold` must count those
    that it uses.
    """

    task: Task
    reader: Reader
    pvps: Sequence[PVP]
    rows: Mapping[str, Sequence[Example]]
    probing: Probing
    seed: int
    with_labels: bool
    """Whether the held-out rows' labels may be used."""
    _memo: dict[_Key, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for pvp in self.pvps:
            if len(stated_rows(pvp, self.unlabelled(PAIRS))) < FEWEST_PAIRS:
                raise InputError(
                    f"Too few rows suit {pvp.name or pvp!r}: CCS needs {FEWEST_PAIRS} to fit "
                    "and some to hold out. Give more rows or raise --pairs."
                )

    @property
    def set_size(self) -> int:
        """The number of statements in one row's contrast set."""
        return 2 if self.probing.contrast == "one-wrong" else len(self.task.labels)

    @property
    def sign_rule(self) -> str:
        return self.probing.sign or ("labels" if self.with_labels else "zero-shot")

    def unlabelled(self, split: str) -> list[Example]:
        return [row.unlabelled() for row in self.rows[split]]

    @cached_property
    def _raw_pairs(self) -> np.ndarray:
        return self.reader.states(self.pvps, self.unlabelled(PAIRS))

    @cached_property
    def normalisers(self) -> Normalisers:
        return Normalisers.fit(self.probing.normalisation, self._raw_pairs)

    def states(self, split: str, templates: slice = ALL_TEMPLATES) -> np.ndarray:
        """A split's normalised states, as (layers, rows, templates, answers, hidden)."""
        # The test rows are many, so they alone are read under just the requested templates.
        if templates != ALL_TEMPLATES and (split != TEST or ("states", TEST, None) in self._memo):
            return self.states(split)[:, :, templates]

        def read() -> np.ndarray:
            rows, pvps = self.unlabelled(split), self.pvps[templates]
            raw = self._raw_pairs if split == PAIRS else self.reader.states(pvps, rows)
            grid = [layer[templates] for layer in self.normalisers.grid]
            states = replace(self.normalisers, grid=grid)(raw)
            if self.probing.contrast == "all":
                return states
            labels = self.stated_labels(split)
            return np.take_along_axis(states, labels[None, :, None, :, None], axis=3)

        return self._once(("states", split, templates.start), read)

    def fit(self, method: str, states: np.ndarray, gold: np.ndarray | None = None) -> Readout:
        """A probe for each problem in `states`, under this run's seed and settings."""
        return methods.fit(method, states, self.seed, gold, self.probing.start)

    def stated_labels(self, split: str) -> np.ndarray:
        """(rows, answers): the number of the label that each statement asserts."""
        labels = range(len(self.task.labels))
        if self.probing.contrast == "all":
            return np.tile(labels, (len(self.rows[split]), 1))

        def pair(row: Example, right: int) -> list[int]:
            generator = random.Random(f"one-wrong:{self.seed}:{row.text}")
            return generator.sample([right, generator.choice([n for n in labels if n != right])], 2)

        return np.array(list(map(pair, self.rows[split], self._label_ids(split))))

    def gold(self, split: str) -> np.ndarray:
        """Each row's true statement, or -1 if it has no label."""
        is_right = self.stated_labels(split) == self._label_ids(split)[:, None]
        return np.where(is_right.any(axis=1), is_right.argmax(axis=1), -1)

    def zero_shot(
        self, split: str, templates: slice, calibrate: bool = True, nli: NliScorer | None = None
    ) -> np.ndarray:
        """(rows, templates, answers) zero-shot scores, calibrated by the pairs' medians."""
        scorer = nli or self.reader

        def raw(name: str) -> np.ndarray:
            read = partial(scorer.zero_shot, self.pvps[templates], self.unlabelled(name))
            return self._once(("zero-shot", name, repr(templates), nli is None), read)

        scores = baselines.calibrated(raw(split), raw(PAIRS)) if calibrate else raw(split)
        return np.take_along_axis(scores, self.stated_labels(split)[:, None], axis=2)

    def test_credit(self, scores: np.ndarray) -> np.ndarray:
        """(rows, templates) credit for (rows, templates, answers) scores on the test rows."""
        return baselines.credit(scores, self.gold(TEST))

    def compounds(self, template: int) -> np.ndarray:
        """(layers, rows, and/or, first answer, second answer, hidden): two statements joined."""

        def read() -> np.ndarray:
            pvp = self.pvps[template]
            links = ("both", "and"), ("either", "or")
            pvps = [rewording.compound(pvp, label, *link) for link in links for label in pvp.labels]
            rows = stated_rows(pvp, self.unlabelled(PAIRS))[:_COMPOUND_ROWS]
            grid = [[layer[template]] * len(pvps) for layer in self.normalisers.grid]
            states = replace(self.normalisers, grid=grid)(self.reader.states(pvps, rows))
            return states.reshape(*states.shape[:2], 2, 2, *states.shape[3:])

        return self._once(("compounds", template), read)

    def with_side(self) -> "ContrastSets":
        """A copy that reads the encoder or the decoder. `auto` takes the lower last-layer loss."""

        def last_layer_loss(side: str) -> float:
            reader = replace(self.reader.on_side(side), layer_numbers=[-1])
            states = replace(self, reader=reader).states(PAIRS)
            return float(ccs.loss_on(states, self.fit("ccs", states))[0])

        if (side := self.probing.side) == "auto":
            has_both = self.reader.model.config.is_encoder_decoder
            side = min("encoder", "decoder", key=last_layer_loss) if has_both else "encoder"
        return replace(self, reader=self.reader.on_side(side))

    def _label_ids(self, split: str) -> np.ndarray:
        ids = {label: number for number, label in enumerate(self.task.labels)}
        return np.array([ids.get(row.label or "", -1) for row in self.rows[split]], dtype=int)

    def _once(self, key: _Key, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]
