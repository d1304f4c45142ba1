"""Which texts of one corpus are also in another, whole or lightly edited."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

RUN_WORDS = 8


class Passages:
    """A corpus as the hashes of its runs of eight words, at eight bytes of memory a word."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._known = np.fromiter((own for text in texts for own in _hashes(text)), np.uint64)
        self._known.sort()

    def hold(self, text: str) -> bool:
        """Whether the corpus has half or more of the text's runs of words."""
        own = np.fromiter(_hashes(text), np.uint64)
        found = self._known.searchsorted(own, "right") > self._known.searchsorted(own)
        return bool(len(own) and found.mean() >= 0.5)


def _hashes(text: str) -> Iterable[int]:
    """Case and punctuation are ignored. A shorter text is one run."""
    words = re.findall(r"\w+", text.casefold())
    for start in range(max(len(words) - RUN_WORDS + 1, bool(words))):
        run = " ".join(words[start : start + RUN_WORDS])
        yield int.from_bytes(blake2b(run.encode(), digest_size=8).digest())
