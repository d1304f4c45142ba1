"""Banning words by their letters, since a model can spell a word with many runs of tokens."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from promptkit.audit import word_lists
from promptkit.models.weights import LanguageModel, LogitsProcessor

_INCOMPLETE = "\ufffd"
"""What a tokenizer gives for bytes that are only part of a character."""
_WORD_START = re.compile(r"(?<!\w)|(?=[^a-z0-9])")
"""Wherever an entry may start: some scripts put no space before a word."""
_SPARE_TOKENS = 16
"""Room within a listed entry for tokens that add nothing to it, such as a second space."""


class WordFilter(LogitsProcessor):
    """Bans each token after which the text would hold a listed word or phrase, in any case.

    A continuation may start or end at any token, so a token's edge counts as a word's.
    """

    def __init__(self, model: LanguageModel, words: Sequence[str]) -> None:
        tokenizer = model.tokenizer
        self._decode = partial(
            tokenizer.batch_decode, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        # Some tokenizers drop the space before a text's first token.
        lead_in = tokenizer.encode("a", add_special_tokens=False)
        start, *texts = self._decode([lead_in, *([*lead_in, n] for n in range(len(tokenizer)))])
        self._token_texts = tokens = {n: _fold(text[len(start) :]) for n, text in enumerate(texts)}
        self._sorted_tokens = sorted((text.lstrip(), n) for n, text in tokens.items())
        self._byte_tokens = [n for n, text in tokens.items() if text.startswith(_INCOMPLETE)]
        entries = list(map(_fold, words))
        self._finder = finder = word_lists.whole_word_pattern(entries)
        self._lookback = max(len(entry.encode()) for entry in entries) + _SPARE_TOKENS
        self._multibyte = {letter for entry in entries for letter in entry if not letter.isascii()}
        self._endings: dict[str, list[str]] = {}  # By each prefix of an entry.
        for entry in entries:
            for cut in range(1, len(entry)):
                self._endings.setdefault(entry[:cut], []).append(entry[cut:].lstrip())
        self._completions: dict[str, list[int]] = {}  # A cache of `_completing`.
        anywhere = re.compile("|".join(map(re.escape, entries)))  # Much faster than the finder.
        self._always_banned = [
            n for n, text in tokens.items() if anywhere.search(text) and finder.search(text)
        ]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        width = max(scores.shape[1], len(self._token_texts))
        banned = torch.zeros(len(scores), width, dtype=torch.bool)
        banned[:, self._always_banned] = True
        rows = input_ids[:, -self._lookback :].tolist()
        for number, (token_ids, text) in enumerate(zip(rows, self._decode(rows), strict=True)):
            banned[number, list(self._banned_after(token_ids, _fold(text)))] = True
        return scores.masked_fill(banned[:, : scores.shape[1]].to(scores.device), -torch.inf)

    def _banned_after(self, token_ids: list[int], text: str) -> Iterator[int]:
        """The tokens that would complete an entry which the `text` of `token_ids` has begun."""
        token_tails = accumulate(len(self._token_texts.get(n, "")) for n in reversed(token_ids))
        word_tails = (len(text) - edge.start() for edge in _WORD_START.finditer(text))
        tails = {text[-length:] for length in (*token_tails, *word_tails)}
        for prefix in tails & self._endings.keys():
            if prefix not in self._completions:
                self._completions[prefix] = list(self._completing(prefix))
            yield from self._completions[prefix]
        # Midway through a character, only decoding shows what a further byte would spell.
        if text.endswith(_INCOMPLETE) and self._byte_tokens and self._multibyte:
            end = len(text.rstrip(_INCOMPLETE))
            extended = map(_fold, self._decode([[*token_ids, n] for n in self._byte_tokens]))
            for token_id, longer in zip(self._byte_tokens, extended, strict=True):
                matches = self._finder.finditer(longer) if self._multibyte & {*longer[end:]} else ()
                if any(match.end() > end for match in matches):
                    yield token_id

    def _completing(self, prefix: str) -> Iterator[int]:
        """The tokens that turn `prefix` into a whole entry."""
        for ending in self._endings[prefix]:
            first = bisect_left(self._sorted_tokens, (ending,))
            last = bisect_left(self._sorted_tokens, (ending + chr(sys.maxunicode),))
            for _, token_id in self._sorted_tokens[first:last]:
                if self._finder.match(prefix + self._token_texts[token_id]):
                    yield token_id


def _fold(text: str) -> str:
    return re.sub(r"\s+", " ", text.lower())
