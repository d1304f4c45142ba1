"""A PVP on a model: rows to clozes, and clozes to label scores."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.feedback import progress, warn
from promptkit.models.local import infilling
from promptkit.models.local.language_model import ABSENT, LanguageModel
from promptkit.models.local.tokens.encoding import Cloze, Encoder
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part
from promptkit.prompts.pvp import PVP, STEPWISE_RULES
from promptkit.prompts.template import field_names

CHUNK = 256
"""Rows encoded at a time, which bounds memory however long the file is."""

Context = Callable[[Example, list[Part]], list[Part]]
"""Adds demonstrations to a row's parts."""

SPARE_MASKS = 3
"""The most that a `generate` PVP adds in training, so that the count gives no answer away."""


@dataclass(frozen=True)
class Prompted:
    model: LanguageModel
    pvp: PVP

    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        parts = self.pvp.ask(row)
        if parts is None:
            return None
        words = [word for words in self.pvp.words(row).values() for word in words]
        encoder = encoder or self.model.asking_encoder
        reserve = SPARE_MASKS if self.pvp.generated_label else 0
        return encoder.cloze(context(row, parts) if context else parts, words, reserve)

    def check(self, rows: Sequence[Example]) -> None:
        """Find label words that this tokenizer or rule cannot tell apart. No weights are loaded."""
        if self.pvp.generated_label:
            self.model.require_masked("A PVP that generates its answer")
        clozes = (self.cloze(row, encoder=self.model.encoder) for row in rows)
        cloze = next(filter(None, clozes), None)
        owners: dict[tuple[int, ...], tuple[str, str]] = {}
        for (label, word), ids in zip(
            self._named_words(), cloze.words if cloze else [], strict=False
        ):
            if field_names(word):
                continue
            if not ids or self.model.tokenizer.unk_token_id in ids:
                raise InputError(
                    f"{self.model.name} has no tokens for the label word '{word}'. "
                    "Choose another word, or a model for its language."
                )
            other_label, other_word = owners.setdefault(ids, (label, word))
            if other_label != label:
                raise InputError(
                    f"The words '{other_word}' ({other_label}) and '{word}' ({label}) are the same "
                    f"tokens to {self.model.name}. Give each label words of its own."
                )
        self._warn_of_same_starts([cloze] if cloze else [])

    def _named_words(self) -> list[tuple[str, str]]:
        """Each label with each of its words, in the order of a cloze's words."""
        return [(label, word) for label, words in self.pvp.label_words.items() for word in words]

    def _warn_of_same_starts(self, clozes: Iterable[Cloze]) -> None:
        if self.pvp.multi_token != "first":
            return
        # Words that are columns differ from row to row.
        for words in dict.fromkeys(cloze.words for cloze in clozes):
            owners: dict[int, tuple[str, str]] = {}
            for (label, word), ids in zip(self._named_words(), words, strict=True):
                if ids and (other := owners.setdefault(ids[0], (label, word)))[0] != label:
                    warn(
                        f"The words '{other[1]}' ({other[0]}) and '{word}' ({label}) start with "
                        "the same token, so the multi-token rule `first` cannot tell them apart. "
                        "Use --multi-token mean, or other words."
                    )
                    return

    def label_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        """(rows, labels), unnormalised and differentiable."""
        if self.pvp.generated_label:
            return self._agreement(clozes)
        return self.verbalize(self.word_scores(clozes))

    def word_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        rule = self.pvp.multi_token
        if rule not in STEPWISE_RULES:
            return self.model.word_scores(clozes, rule)
        if self.model.kind != "masked":
            # These models write a token at a time anyway.
            return self.model.word_scores(clozes, "sum")
        return infilling.stepwise_scores(self.model, clozes, surest_first=rule == "max-first")

    def _agreement(self, clozes: Sequence[Cloze]) -> Tensor:
        """1 for the generated label if the model writes that label's word, else for the other."""
        column, tokenizer = (
            self.pvp.labels.index(self.pvp.generated_label or ""),
            self.model.tokenizer,
        )
        written = infilling.write_freely(
            self.model, clozes, [len(c.words[column]) + 1 for c in clozes]
        )

        def words(ids: Sequence[int]) -> set[str]:
            text = tokenizer.decode(ids, skip_special_tokens=True).lower()
            return set(re.findall(r"[^\W\d_]+", text))

        pairs = [
            (words(c.words[column]), words(ids)) for c, ids in zip(clozes, written, strict=True)
        ]
        # PET lets an empty answer match anything.
        same = [bool(said) and (said <= given or given <= said) for given, said in pairs]
        return torch.eye(2)[[column if agrees else 1 - column for agrees in same]]

    def verbalize(self, word_scores: Tensor) -> Tensor:
        words = self.pvp.label_words
        columns = word_scores.split([len(own) for own in words.values()], dim=1)
        scores = self.pvp.label_scores(dict(zip(words, columns, strict=True)))
        return torch.stack([scores[label] for label in words], dim=1)

    def scores(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        """(rows, labels), unnormalised, with NaN for a row that the PVP skips."""
        scores = np.full((len(rows), len(self.pvp.labels)), np.nan)
        shortened = 0
        for start in progress(range(0, len(rows), CHUNK), f"Scoring {len(rows):,} rows"):
            made = {n: self.cloze(rows[n], context) for n in range(start, len(rows))[:CHUNK]}
            clozes = {n: cloze for n, cloze in made.items() if cloze is not None}
            shortened += sum(cloze.shortened for cloze in clozes.values())
            self._warn_of_same_starts(clozes.values())
            if clozes:
                with torch.no_grad():
                    found = self.label_scores(list(clozes.values()))
                scores[list(clozes)] = found.clamp(min=ABSENT).cpu().numpy()
        warn_shortened(shortened, len(rows), self.model.max_length)
        return scores

    def log_probs(self, rows: Sequence[Example], context: Context | None = None) -> np.ndarray:
        return normalised(self.scores(rows, context))


def normalised(scores: np.ndarray) -> np.ndarray:
    """Log-softmax over the last axis. A row of NaN stays so."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def warn_shortened(shortened: int, total: int, max_length: int) -> None:
    if shortened:
        warn(f"{shortened} of {total} rows were shortened to fit {max_length} tokens.")
