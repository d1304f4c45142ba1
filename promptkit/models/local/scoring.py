"""A PVP on a local model: rows to tokens, and tokens to label scores with gradients."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.asking import Asking, Context
from promptkit.models.local import infilling
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.tokens.encoding import Cloze, Encoder
from promptkit.models.tokens.frames import Ids
from promptkit.prompts.example import Example
from promptkit.prompts.template import field_names

SPARE_MASKS = 3
"""The most that a `generate` PVP adds in training, so that the count gives no answer away."""


@dataclass(frozen=True)
class Prompted(Asking):
    model: LanguageModel
    set_rule: str | None = None
    """For a PVP that pools the words of several others: their own `rule`."""

    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        asked, reserve = super().cloze(row, context), SPARE_MASKS * bool(self.pvp.generated_label)
        encoder = encoder or self.model.asking_encoder
        return asked and encoder.cloze(asked.parts, asked.words, reserve)

    def check(self, rows: Sequence[Example]) -> None:
        """Find label words that this tokenizer or rule cannot tell apart. No weights are loaded."""
        if self.pvp.generated_label:
            self.model.require_masked("A PVP that generates its answer")
        if self._spellings:
            super().check(rows)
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
        self._warn_of_same_starts(clozes)
        if self.pvp.generated_label:
            return self._agreement(clozes)
        return self.verbalize(self.word_scores(clozes))

    def word_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        if not self._spellings:
            return infilling.word_scores(self.model, clozes, self.rule)
        spelt = []
        for cloze in clozes:
            # A row was shortened to fit the words as given, and another spelling may be longer.
            room = 1 if self.rule == "first" else self.model.max_length - len(cloze.before)
            cut = [[ids[:room] for ids in own] for own in self._spellings]
            words = [() if ids in own[:n] else ids for own in cut for n, ids in enumerate(own)]
            spelt.append(replace(cloze, words=tuple(words)))
        scores = self.model.word_scores(spelt, "sum")
        return scores.view(len(clozes), len(self._spellings), -1).logsumexp(-1)

    @cached_property
    def rule(self) -> str:
        """The multi-token rule in force. Spellings add up as probabilities, which no mean is.

        So, like a served model, this one then reads first tokens if they tell the words apart.
        """
        if self.set_rule or not self._spellings or self.pvp.multi_token != "mean":
            return self.set_rule or self.pvp.multi_token
        starts = [start for own in self._spellings for start in {ids[0] for ids in own if ids}]
        return "first" if len(set(starts)) == len(starts) else "sum"

    @cached_property
    def _spellings(self) -> list[list[Ids]]:
        """Each word as given, in lower case and with a capital, if the model sums those."""
        if not self.model.sums_spellings or self.pvp.has_row_words:
            return []
        encoder, unknown = self.model.encoder, self.model.tokenizer.unk_token_id
        words = [word for own in self.pvp.words(Example({}, ())).values() for word in own]
        each = [[encoder.word(s, "") for s in (w, w.lower(), w.capitalize())] for w in words]
        return [[() if unknown in ids else ids for ids in own] for own in each]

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
