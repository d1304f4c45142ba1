"""Contrast sets: each row stated with each label's word, and the model's states for them.

With two labels a set is CCS's pair. With more, exactly one of its statements is true, so no gold
label is needed to build it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, starmap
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

Statements = tuple[list[Part], list[str]]
"""A row's cloze, and the words for its slot. Each word makes one statement."""


def contrast_set(pvp: PVP, row: Example) -> Statements | None:
    """A row's cloze with each label's first word, or None if the PVP cannot state them all."""
    parts = pvp.ask(row)
    words = [synonyms[0] for synonyms in pvp.words(row).values()] if parts else []
    return (parts, words) if parts and all(words) else None


def stated_rows(pvp: PVP, rows: Sequence[Example]) -> list[Example]:
    return [row for row in rows if contrast_set(pvp, row)]


def contrast_sets(pvp: PVP, rows: Sequence[Example]) -> list[Statements]:
    return [statements for row in rows if (statements := contrast_set(pvp, row))]


def _by_template(
    pvps: Sequence[PVP], rows: Sequence[Example], read: Callable[[PVP, list[Example]], np.ndarray]
) -> np.ndarray:
    """(rows, templates, ...): `read` on the rows that each PVP can state, NaN for the others."""

    def read_template(number: int) -> Arrays:
        stated = [n for n, row in enumerate(rows) if contrast_set(pvps[number], row)]
        if not stated:
            return {"values": np.empty(0)}
        values = read(pvps[number], [rows[n] for n in stated])
        padded = np.full((len(rows), *values.shape[1:]), np.nan, dtype=np.float32)
        padded[stated] = values
        return {"values": padded}

    # The cache does the resuming, so these trials only share out the work.
    arrays = [r["values"] for r in Trials().map("templates", range(len(pvps)), read_template)]
    if not (largest := max(arrays, key=np.size)).size:
        raise InputError("The templates skip all of the pairs, labelled rows or test rows.")
    return np.stack([a if a.size else np.full_like(largest, np.nan) for a in arrays], axis=1)


@dataclass(frozen=True)
class Reader:
    """Reads a model's hidden states and zero-shot scores for contrast sets.

    `tap` says which token is read. No `layer_numbers` means all, and no `folder` means no cache.
    """

    model: LocalModel
    tap: Tap = Tap()
    layer_numbers: Sequence[int] = ()
    folder: Path | None = None

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.model, self.folder)

    @cached_property
    def layers(self) -> list[int]:
        """The layers that are read, counted from 0 and in order."""
        depth = states.depth(self.model, self.tap)
        if any(not -depth <= layer < depth for layer in self.layer_numbers):
            raise InputError(f"{self.model.name} has layers 0 to {depth - 1}, or -1 for the last.")
        return sorted({layer % depth for layer in self.layer_numbers or range(depth)})

    def check(self, setup: Setup) -> None:
        """Refuse a layer that the model lacks, or a PVP that it cannot read. No weights load."""
        _ = self.layers  # Raises for a layer that is out of range.
        for pvp in setup.pvps:
            Prompted(self.model, pvp).check(setup.rows)

    @cached_property
    def has_head(self) -> bool:
        """Whether the model has a trained LM head. Cached, since finding out loads weights."""
        if checkpoint.is_classifier(self.model.config):
            return False
        cached = self.cache.get("head", lambda: {"has": np.array([self.model.has_head])})
        return bool(cached["has"][0])

    def on_side(self, side: str | None) -> "Reader":
        """A copy that reads `side`. None means the decoder for a model that answers questions."""
        if side is None and self.model.kind == "seq2seq" and self.has_head:
            cached = self.cache.get("gaps", lambda: {"fills": np.array([self.model.fills_spans])})
            side = "encoder" if cached["fills"][0] else "decoder"
        return replace(self, tap=replace(self.tap, side=side)) if side else self

    @cached_property
    def _nli(self) -> "NliScorer | None":
        config = self.model.config
        is_nli = checkpoint.is_classifier(config) and entailment.columns(config)
        return NliScorer(entailment.Entailment(self.model.options), self.folder) if is_nli else None

    @property
    def has_zero_shot(self) -> bool:
        """Whether the model has an LM head or is an NLI classifier."""
        return self.has_head or self._nli is not None

    def states(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        """(layers, rows, templates, labels, hidden), with NaN where a template skips a row."""
        return np.moveaxis(_by_template(pvps, rows, self._read_statements), 3, 0)

    def zero_shot(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        """(rows, templates, labels) scores. An NLI classifier answers by entailment."""
        if self._nli:
            return self._nli.zero_shot(pvps, rows)
        return _by_template(pvps, rows, self._score_labels)

    def _scoring_rule(self, pvp: PVP) -> str | None:
        """How to score a word of several tokens, or None if the states' pass cannot give scores."""
        single = all(len(words) == 1 for words in pvp.label_words.values())
        if not (single and states.pass_also_scores(self.model, self.tap) and self.has_head):
            return None
        return "sum" if pvp.multi_token in STEPWISE_RULES else pvp.multi_token

    def _read_statements(self, pvp: PVP, rows: list[Example], name: str = "states") -> np.ndarray:
        model, tap, rule = self.model, self.tap, self._scoring_rule(pvp)

        def compute(batch: list[Statements]) -> list[Arrays]:
            return model.read_statements(list(starmap(Question, batch)), tap, rule)

        def select(arrays: Arrays) -> Arrays:
            return {**arrays, "states": arrays["states"][:, self.layers]}

        cached = self.cache.map(("states", tap, rule), contrast_sets(pvp, rows), compute, select)
        warn_shortened(sum(int(a["shortened"][0]) for a in cached), len(rows), model.max_length)
        return np.stack([arrays[name] for arrays in cached])

    def _score_labels(self, pvp: PVP, rows: list[Example]) -> np.ndarray:
        def compute(batch: list[Statements]) -> list[Arrays]:
            scores = self.model.score_slots(list(starmap(Question, batch)), pvp.multi_token)
            return [{"scores": row_scores} for row_scores in scores]

        if self._scoring_rule(pvp):
            scores = self._read_statements(pvp, rows, "scores")
        else:
            clozes = [(pvp.ask(row) or [], list(chain(*pvp.words(row).values()))) for row in rows]
            cached = self.cache.map(("scores", pvp.multi_token), clozes, compute)
            scores = np.stack([arrays["scores"] for arrays in cached])
        return Prompted(self.model, pvp).verbalize(torch.as_tensor(scores)).numpy()


@dataclass(frozen=True)
class NliScorer:
    """An NLI model's answers, with the question as premise and each word as hypothesis."""

    model: entailment.Entailment
    folder: Path | None = None

    def zero_shot(self, pvps: Sequence[PVP], rows: Sequence[Example]) -> np.ndarray:
        cache = Cache(self.model, self.folder)

        def compute(batch: list[Statements]) -> list[Arrays]:
            pairs = [(as_question(parts), word) for parts, words in batch for word in words]
            return [{"scores": row} for row in self.model.support(pairs).reshape(len(batch), -1)]

        def score(pvp: PVP, stated: list[Example]) -> np.ndarray:
            cached = cache.map("nli", contrast_sets(pvp, stated), compute)
            return np.stack([arrays["scores"] for arrays in cached])

        return _by_template(pvps, rows, score)


def open_nli(probed: Model, probing: Probing) -> tuple[NliScorer | None, dict[str, Model]]:
    """The NLI control, if `probing` names one, and its entry among the run's models."""
    if not probing.nli:
        return None, {}
    model = replace(probed, name=probing.nli, chat=False)
    return NliScorer(entailment.Entailment(model), cache_folder(probing.cache)), {"nli": model}
