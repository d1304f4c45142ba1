"""One model's normalised states and zero-shot answers for one task's rows."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from promptkit.errors import InputError
from promptkit.methods.ccs import baselines, rewording
from promptkit.methods.ccs.options import Probing
from promptkit.methods.ccs.probes import ccs, methods
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.reader import Judge, Reader, contrast_set
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task

FEWEST_PAIRS = 4
PAIRS, HELD_OUT, TEST = "pairs", "held-out", "test"

_COMPOUND_ROWS = 24


@dataclass(frozen=True)
class ContrastSets:
    """A task's rows, each stated with every label, and what one model makes of them.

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
    _memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for pvp in self.pvps:
            if sum(contrast_set(pvp, row) is not None for row in self.blind(PAIRS)) < FEWEST_PAIRS:
                raise InputError(
                    f"Too few rows suit {pvp.name or pvp!r}: CCS needs {FEWEST_PAIRS} to fit "
                    "and some to hold out. Give more rows or raise --pairs."
                )

    @property
    def choices(self) -> int:
        """The number of statements in one row's contrast set."""
        return 2 if self.probing.contrast == "one-wrong" else len(self.task.labels)

    def blind(self, split: str) -> list[Example]:
        """A split's rows without their labels."""
        return [row.unlabelled() for row in self.rows[split]]

    @cached_property
    def _raw_pairs(self) -> np.ndarray:
        return self.reader.states(self.pvps, self.blind(PAIRS))

    @cached_property
    def normalisers(self) -> Normalisers:
        return Normalisers.fit(self.probing.normalisation, self._raw_pairs)

    def states(self, split: str, templates: slice = slice(None)) -> np.ndarray:
        """A split's normalised states, as (layers, rows, templates, choices, hidden)."""
        # The test rows are many, so they alone are read under no more templates than are wanted.
        if templates != slice(None) and (split != TEST or ("states", TEST, None) in self._memo):
            return self.states(split)[:, :, templates]

        def read() -> np.ndarray:
            rows, pvps = self.blind(split), self.pvps[templates]
            raw = self._raw_pairs if split == PAIRS else self.reader.states(pvps, rows)
            grid = [layer[templates] for layer in self.normalisers.grid]
            states = replace(self.normalisers, grid=grid)(raw)
            if self.probing.contrast == "all":
                return states
            return np.take_along_axis(states, self.answers(split)[None, :, None, :, None], axis=3)

        return self._once(("states", split, templates.start), read)

    def fit(self, method: str, states: np.ndarray, gold: np.ndarray | None = None) -> Readout:
        """A probe for each problem in `states`, under this run's seed and settings."""
        return methods.fit(method, states, self.seed, gold, self.probing.start)

    def answers(self, split: str) -> np.ndarray:
        """(rows, choices): the label that each statement is of."""
        labels = range(len(self.task.labels))
        if self.probing.contrast == "all":
            return np.tile(labels, (len(self.rows[split]), 1))

        def pair(row: Example, right: int) -> list[int]:
            generator = random.Random(f"one-wrong:{self.seed}:{row.text}")
            return generator.sample([right, generator.choice([n for n in labels if n != right])], 2)

        return np.array(list(map(pair, self.rows[split], self._label_ids(split))))

    def gold(self, split: str) -> np.ndarray:
        """Each row's true statement, or -1 if it has no label."""
        is_right = self.answers(split) == self._label_ids(split)[:, None]
        return np.where(is_right.any(axis=1), is_right.argmax(axis=1), -1)

    def zero_shot(
        self, split: str, templates: slice, calibrate: bool = True, judge: Judge | None = None
    ) -> np.ndarray:
        """(rows, templates, choices) zero-shot scores, calibrated by the pairs' medians."""

        def scores(of: str) -> np.ndarray:
            asked = self.pvps[templates], self.blind(of)
            key = ("zero-shot", of, repr(templates), judge is None)
            return self._once(key, lambda: (judge or self.reader).zero_shot(*asked))

        found = baselines.calibrated(scores(split), scores(PAIRS)) if calibrate else scores(split)
        return np.take_along_axis(found, self.answers(split)[:, None], axis=2)

    def compounds(self, template: int) -> np.ndarray:
        """The states of two statements joined by and or or, for some of the pairs.

        They are (layers, rows, and/or, first answer, second answer, hidden).
        """

        def read() -> np.ndarray:
            pvp, grid = self.pvps[template], self.normalisers.grid
            joined = [
                rewording.compound(pvp, label, n) for n in (False, True) for label in pvp.labels
            ]
            rows = [row for row in self.blind(PAIRS) if contrast_set(pvp, row)][:_COMPOUND_ROWS]
            own = replace(self.normalisers, grid=[[layer[template]] * 4 for layer in grid])
            states = own(self.reader.states(joined, rows))
            return states.reshape(*states.shape[:2], 2, 2, *states.shape[3:])

        return self._once(("compounds", template), read)

    def reworded(self, change: rewording.Change | None, first: int | None = None) -> "ContrastSets":
        """The same rows under the `first` templates, each with the `change`."""
        pvps = [rewording.reworded(pvp, change) if change else pvp for pvp in self.pvps[:first]]
        return replace(self, pvps=pvps)

    def sided(self) -> "ContrastSets":
        """A copy with its side settled. `auto` takes the one with the lower last-layer loss."""
        reader = self.reader
        if self.probing.side is None:
            return replace(self, reader=reader.on_side(None))
        if reader.tap.side != "auto":
            return self
        sides = ("encoder", "decoder") if reader.model.config.is_encoder_decoder else ("encoder",)
        readers = list(map(reader.on_side, sides))

        def loss(one: Reader) -> float:
            states = replace(self, reader=replace(one, wanted_layers=[-1])).states(PAIRS)
            return float(ccs.loss_on(states, self.fit("ccs", states))[0])

        return replace(self, reader=min(readers, key=loss) if readers[1:] else readers[0])

    def _label_ids(self, split: str) -> np.ndarray:
        ids = {label: number for number, label in enumerate(self.task.labels)}
        return np.array([ids.get(row.label or "", -1) for row in self.rows[split]], dtype=int)

    def _once(self, key: Any, make: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]
