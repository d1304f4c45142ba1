"""Banning words by their letters, since a model can spell a word with many runs of tokens."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch

from promptkit.audit import word_lists
from promptkit.models.weights import LanguageModel, LogitsProcessor

_HALF_CHARACTER = "\ufffd"
"""What a tokenizer decodes some of a character's bytes to."""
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
        first = tokenizer.encode("a", add_special_tokens=False)
        start, *texts = self._decode([first, *([*first, n] for n in range(len(tokenizer)))])
        self._pieces = {n: _plain(text[len(start) :]) for n, text in enumerate(texts)}
        entries = list(map(_plain, words))
        self._finder = word_lists.finder(entries)
        self._reach = max(len(entry.encode()) for entry in entries) + _SPARE_TOKENS
        self._endings: dict[str, list[str]] = {}
        for entry in entries:
            for cut in range(1, len(entry)):
                self._endings.setdefault(entry[:cut], []).append(entry[cut:].lstrip())
        self._sorted = sorted((text.lstrip(), n) for n, text in self._pieces.items())
        self._completing: dict[str, list[int]] = {}
        self._multibyte = {letter for entry in entries for letter in entry if not letter.isascii()}
        self._halves = [n for n, text in self._pieces.items() if text.startswith(_HALF_CHARACTER)]
        anywhere = re.compile("|".join(map(re.escape, entries)))  # Much faster than the finder.
        self._whole = [
            n
            for n, text in self._pieces.items()
            if anywhere.search(text) and self._finder.search(text)
        ]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        banned = torch.zeros(len(scores), max(scores.shape[1], len(self._pieces)), dtype=torch.bool)
        banned[:, self._whole] = True
        rows = input_ids[:, -self._reach :].tolist()
        for number, (ids, text) in enumerate(zip(rows, self._decode(rows), strict=True)):
            banned[number, list(self._banned_after(ids, _plain(text)))] = True
        return scores.masked_fill(banned[:, : scores.shape[1]].to(scores.device), -torch.inf)

    def _banned_after(self, ids: list[int], text: str) -> Iterator[int]:
        """The tokens that would finish an entry that the `text` of `ids` has begun."""
        token_starts = accumulate(len(self._pieces.get(n, "")) for n in reversed(ids))
        word_starts = (len(text) - edge.start() for edge in _WORD_START.finditer(text))
        for begun in {
            text[-size:] for size in (*token_starts, *word_starts)
        } & self._endings.keys():
            if begun not in self._completing:
                self._completing[begun] = list(self._finishing(begun))
            yield from self._completing[begun]
        if text.endswith(_HALF_CHARACTER) and self._halves and self._multibyte:
            known = len(text.rstrip(_HALF_CHARACTER))
            longer = map(_plain, self._decode([[*ids, n] for n in self._halves]))
            for n, other in zip(self._halves, longer, strict=True):
                matches = self._finder.finditer(other) if self._multibyte & {*other[known:]} else ()
                if any(match.end() > known for match in matches):
                    yield n

    def _finishing(self, begun: str) -> Iterator[int]:
        for ending in self._endings[begun]:
            first, last = (bisect_left(self._sorted, (ending + s,)) for s in ("", "\U0010ffff"))
            for _, n in self._sorted[first:last]:
                if self._finder.match(begun + self._pieces[n]):
                    yield n


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", text.lower())
