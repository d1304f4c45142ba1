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
"""The most extra masks that a generating PVP gets in training, to hide its answer's length."""


@dataclass(frozen=True)
class Prompted(Asking):
    model: LanguageModel
    set_rule: str | None = None
    """Overrides `rule`, for a PVP that pools the words of several others."""

    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        question = super().cloze(row, context)
        reserve = SPARE_MASKS if self.pvp.generated_label else 0
        encoder = encoder or self.model.asking_encoder
        return question and encoder.cloze(question.parts, question.words, reserve)

    def check(self, rows: Sequence[Example]) -> None:
        """Find label words that this tokenizer or rule cannot tell apart. No weights are loaded."""
        if self.pvp.generated_label:
            self.model.require_masked("A PVP that generates its answer")
        if self._spellings:
            super().check(rows)
        clozes = (self.cloze(row, encoder=self.model.encoder) for row in rows)
        if (cloze := next(filter(None, clozes), None)) is None:
            return
        word_of_ids: dict[Ids, tuple[str, str]] = {}
        for (label, word), ids in zip(self._labelled_words(), cloze.words, strict=False):
            if field_names(word):
                continue
            if not ids or self.model.tokenizer.unk_token_id in ids:
                raise InputError(
                    f"{self.model.name} has no tokens for the label word '{word}'. "
                    "Choose another word, or a model for its language."
                )
            other_label, other_word = word_of_ids.setdefault(ids, (label, word))
            if other_label != label:
                raise InputError(
                    f"The words '{other_word}' ({other_label}) and '{word}' ({label}) are the same "
                    f"tokens to {self.model.name}. Give each label different words."
                )
        self._warn_of_same_starts([cloze])

    def _labelled_words(self) -> list[tuple[str, str]]:
        """Each label with each of its words, in the order of a cloze's words."""
        return [(label, word) for label, words in self.pvp.label_words.items() for word in words]

    def _warn_of_same_starts(self, clozes: Iterable[Cloze]) -> None:
        if self.pvp.multi_token != "first":
            return
        # Words that are columns differ from row to row.
        for words in dict.fromkeys(cloze.words for cloze in clozes):
            by_start: dict[int, tuple[str, str]] = {}
            for (label, word), ids in zip(self._labelled_words(), words, strict=True):
                if ids and (other := by_start.setdefault(ids[0], (label, word)))[0] != label:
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
        respelt = []
        for cloze in clozes:
            # A row was shortened to fit the words as given, and another spelling may be longer.
            room = 1 if self.rule == "first" else self.model.max_length - len(cloze.before)
            words = without_repeats([ids[:room] for ids in word] for word in self._spellings)
            respelt.append(replace(cloze, words=words))
        return self._summed_over_spellings(respelt)

    def _summed_over_spellings(self, clozes: Sequence[Cloze]) -> Tensor:
        """(rows, words) log-probabilities, from clozes that hold each word's `spellings`."""
        scores = self.model.word_scores(clozes, "sum")
        return scores.view(len(clozes), len(self._fixed_words), -1).logsumexp(-1)

    @cached_property
    def rule(self) -> str:
        """The multi-token rule in force.

        Where a word's spellings are summed, `mean` will not do, as it gives no probability. First
        tokens are then read if they tell the words apart, as a served model's are.
        """
        if self.set_rule or not self._spellings or self.pvp.multi_token != "mean":
            return self.set_rule or self.pvp.multi_token
        starts = [start for word in self._spellings for start in {ids[0] for ids in word if ids}]
        return "first" if len(set(starts)) == len(starts) else "sum"

    @cached_property
    def _fixed_words(self) -> list[str]:
        return [word for words in self.pvp.words(Example({}, ())).values() for word in words]

    @cached_property
    def _spellings(self) -> list[list[Ids]]:
        """The tokens of each word's `spellings`, if the model sums those."""
        if not self.model.sums_spellings or self.pvp.has_row_words:
            return []
        encoder, unknown = self.model.encoder, self.model.tokenizer.unk_token_id
        words = [[encoder.word(text, "") for text in spellings(w)] for w in self._fixed_words]
        return [[() if unknown in ids else ids for ids in word] for word in words]

    def _agreement(self, clozes: Sequence[Cloze]) -> Tensor:
        """1 for the generated label if the model writes that label's word, else for the other."""
        column = self.pvp.labels.index(self.pvp.generated_label or "")
        answers = [cloze.words[column] for cloze in clozes]
        written = infilling.write_freely(self.model, clozes, [len(ids) + 1 for ids in answers])

        def words(ids: Ids) -> set[str]:
            text = self.model.tokenizer.decode(ids, skip_special_tokens=True).lower()
            return set(re.findall(r"[^\W\d_]+", text))

        pairs = zip(map(words, answers), map(words, written), strict=True)
        # Unlike in PET, an empty prediction matches nothing.
        matches = [bool(guess) and (guess <= gold or gold <= guess) for gold, guess in pairs]
        return torch.eye(2)[[column if match else 1 - column for match in matches]]


def spellings(word: str) -> tuple[str, ...]:
    return word, word.lower(), word.capitalize()


def without_repeats(words: Iterable[list[Ids]]) -> tuple[Ids, ...]:
    """All the words' spellings in one tuple. A word's repeated one is emptied, to count once."""
    return tuple(() if ids in word[:n] else ids for word in words for n, ids in enumerate(word))
