"""Contrast sets: each row stated with each label's word, and what the model makes of them.

With two labels a set is CCS's pair. With more, exactly one of its statements is true, so no gold
label is needed to build it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from promptkit.errors import InputError
from promptkit.files import cache_folder
from promptkit.methods.ccs.cache import Arrays, Cache
from promptkit.methods.ccs.options import Probing
from promptkit.methods.shared.setup import Setup
from promptkit.models.asking import warn_shortened
from promptkit.models.capabilities import Question
from promptkit.models.options import Model, Tap
from promptkit.models.weights import LocalModel, Prompted, checkpoint, entailment, states
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part, as_question
from promptkit.prompts.pvp import PVP, STEPWISE_RULES
from promptkit.runs.trials import Trials

Asked = tuple[list[Part], list[str]]
"""A row's cloze, and the words for its slot."""


def contrast_set(pvp: PVP, row: Example) -> Asked | None:
    """A row's cloze with each label's first word, or None if the PVP cannot state them all."""
    parts = pvp.ask(row)
    words = [own[0] for own in pvp.words(row).values()] if parts else []
    return (parts, words) if parts and all(words) else None


def _by_template(
    pvps: Sequence[PVP], rows: Sequence[Example], find: Callable[[PVP, list[Example]], np.ndarray]
) -> np.ndarray:
    """(rows, templates, ...): `find` on the rows that each PVP can state, NaN for the others."""

    def one(number: int) -> Arrays:
        stated = [n for n, row in enumerate(rows) if contrast_set(pvps[number], row)]
        if not stated:
            return {"found": np.empty(0)}
        found = find(pvps[number], [rows[n] for n in stated])
        whole = np.full((len(rows), *found.shape[1:]), np.nan, dtype=np.float32)
        whole[stated] = found
        return {"found": whole}

    # The cache does the resuming, so these trials only share out the work.
    results = [result["found"] for result in Trials().map("templates", range(len(pvps)), one)]
    like = next((found for found in results if found.size), None)
    if like is None:
        raise InputError("The templates skip all of the pairs, labelled rows or test rows.")
    return np.stack([f if f.size else np.full_like(like, np.nan) for f in results], axis=1)


@dataclass(frozen=True)
class Reader:
    """Reads a model's hidden states and zero-shot scores for contrast sets.

    `tap` says which token is read. No `wanted_layers` means all, and no `folder` means no cache.
    """

    model: LocalModel
    tap: Tap = Tap()
    wanted_layers: Sequence[int] = ()
    folder: Path | None = None

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.model, self.folder)

    @cached_property
    def layers(self) -> list[int]:
        """The layers that are read, counted from 0 and in order."""
        depth = states.depth(self.model, self.tap)
        if any(not -depth <= layer < depth for layer in self.wanted_layers):
            raise InputError(f"{self.model.name} has layers 0 to {depth - 1}, or -1 for the last.")
        return sorted({layer % depth for layer in self.wanted_layers or range(depth)})

    def check(self, setup: Setup) -> None:
        """Refuse a layer that the model lacks, or a PVP that it cannot read. No weights load."""
        _ = self.layers
        for pvp in setup.pvps:
            Prompted(self.model, pvp).check(setup.rows)

    @cached_property
    def has_head(self) -> bool:
        """Whether the model has a trained LM head. Cached, since finding out loads weights."""
        if checkpoint.is_classifier(self.model.config):
            return False
        found = self.cache.one("head", lambda: {"has": np.array([self.model.has_head])})
        return bool(found["has"][0])

    def on_side(self, side: str | None) -> "Reader":
        """With no side given, a model that answers questions is read where it does: its decoder."""
        if side is None and self.model.kind == "seq2seq" and self.has_head:
            found = self.cache.one("gaps", lambda: {"fills": np.array([self.model.fills_spans])})
            side = "encoder" if found["fills"][0] else "decoder"
        return replace(self, tap=replace(self.tap, side=side)) if side else self

    @cached_property
    def _judge(self) -> "Judge | None":
        config = self.model.config
        is_nli = checkpoint.is_classifier(config) and entailment.columns(config)
        return Judge(entailment.Entailment(self.model.options), self.folder) if is_nli else None

    @property
    def answers(self) -> bool:
        """Whether the model has zero-shot answers of its own."""
        return self.has_head or self._judge is not None

    def states(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        """(layers, rows, templates, labels, hidden), with NaN where a template skips a row."""
        return np.moveaxis(_by_template(pvps, rows, self._stated), 3, 0)

    def zero_shot(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        """(rows, templates, labels) scores. An NLI classifier answers by entailment."""
        if self._judge:
            return self._judge.zero_shot(pvps, rows)
        return _by_template(pvps, rows, self._asked)

    def _rule(self, pvp: PVP) -> str | None:
        """The multi-token rule, if the statements' own pass gives this PVP's scores."""
        single = all(len(words) == 1 for words in pvp.label_words.values())
        if not (single and states.scores_too(self.model, self.tap) and self.has_head):
            return None
        return "sum" if pvp.multi_token in STEPWISE_RULES else pvp.multi_token

    def _stated(self, pvp: PVP, rows: Sequence[Example], wanted: str = "states") -> np.ndarray:
        model, tap, rule = self.model, self.tap, self._rule(pvp)

        def compute(asked: list[Asked]) -> list[Arrays]:
            return model.read_statements([Question(*one) for one in asked], tap, rule)

        def keep(arrays: Arrays) -> Arrays:
            return {**arrays, "states": arrays["states"][:, self.layers]}

        asked = [one for row in rows if (one := contrast_set(pvp, row))]
        found = self.cache.each(("states", tap, rule), asked, compute, keep)
        warn_shortened(sum(int(f["shortened"][0]) for f in found), len(rows), model.max_length)
        return np.stack([arrays[wanted] for arrays in found])

    def _asked(self, pvp: PVP, rows: Sequence[Example]) -> np.ndarray:
        prompted = Prompted(self.model, pvp)

        def compute(asked: list[Asked]) -> list[Arrays]:
            found = self.model.score_slots([Question(*one) for one in asked], pvp.multi_token)
            return [{"scores": own} for own in found]

        if self._rule(pvp):
            scores = self._stated(pvp, rows, "scores")
        else:
            asked = [
                (pvp.ask(row) or [], [word for own in pvp.words(row).values() for word in own])
                for row in rows
            ]
            found = self.cache.each(("scores", pvp.multi_token), asked, compute)
            scores = np.stack([arrays["scores"] for arrays in found])
        return prompted.verbalize(torch.as_tensor(scores)).numpy()


@dataclass(frozen=True)
class Judge:
    """An NLI model's answers, with the question as premise and each word as hypothesis."""

    model: entailment.Entailment
    folder: Path | None = None

    def zero_shot(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        cache = Cache(self.model, self.folder)

        def compute(asked: list[Asked]) -> list[Arrays]:
            pairs = [(as_question(parts), word) for parts, words in asked for word in words]
            return [{"scores": own} for own in self.model.support(pairs).reshape(len(asked), -1)]

        def score(pvp: PVP, own: Sequence[Example]) -> np.ndarray:
            asked = [one for row in own if (one := contrast_set(pvp, row))]
            return np.stack([found["scores"] for found in cache.each("nli", asked, compute)])

        return _by_template(pvps, rows, score)


def open_judge(probed: Model, probing: Probing) -> tuple[Judge | None, dict[str, Model]]:
    """The NLI control, if `probing` names one, and its entry among the run's models."""
    if not probing.nli:
        return None, {}
    model = replace(probed, name=probing.nli, chat=False)
    return Judge(entailment.Entailment(model), cache_folder(probing.cache)), {"nli": model}
