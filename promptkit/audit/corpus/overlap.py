"""Which texts of one corpus are also in another, whole or lightly edited."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

NGRAM_WORDS = 8


class Passages:
    """A corpus as the hashes of its word 8-grams, at eight bytes of memory a word."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._hashes = np.fromiter((code for text in texts for code in _hashes(text)), np.uint64)
        self._hashes.sort()

    def __contains__(self, text: str) -> bool:
        """Whether the corpus has half or more of the text's 8-grams."""
        hashes = np.fromiter(_hashes(text), np.uint64)
        is_shared = self._hashes.searchsorted(hashes, "right") > self._hashes.searchsorted(hashes)
        return bool(len(hashes) and is_shared.mean() >= 0.5)


def _hashes(text: str) -> Iterable[int]:
    """A hash for each 8-gram, ignoring case and punctuation. A shorter text gets one hash."""
    words = re.findall(r"\w+", text.casefold())
    for start in range(max(len(words) - NGRAM_WORDS + 1, bool(words))):
        ngram = " ".join(words[start : start + NGRAM_WORDS])
        yield int.from_bytes(blake2b(ngram.encode(), digest_size=8).digest())
