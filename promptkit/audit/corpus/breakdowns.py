"""Further counts over a corpus: what filters remove and from whom, and what another one shares."""

import re
from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from promptkit.audit import identities, word_lists
from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.counts import ToxicCounts
from promptkit.audit.shared import Row

NGRAM_WORDS = 8


def tables(
    by_identity: bool,
    words: Sequence[str],
    against: Sequence[CorpusFile],
    threshold: float,
    scored: Iterable[tuple[str, float | None]],
) -> dict[str, list[Row]]:
    """The tables of --by-identity, --words and --against, from each text and its toxicity."""
    filters = {"toxicity": ToxicCounts(threshold), "words": ToxicCounts(1)}
    finder = word_lists.whole_word_pattern(words) if words else None
    other_corpus = Passages(text for file in against for text, _ in file.texts())
    overlap = ToxicCounts(threshold)
    for text, score in scored if by_identity or against else ():
        if against:
            overlap.add(["shared" if text in other_corpus else "not shared"], score)
        if by_identity:
            terms = identities.mentioned(text) or ["(none)"]
            filters["toxicity"].add(terms, score)
            if finder:
                filters["words"].add(terms, bool(finder.search(text)) if text.strip() else None)
    removed: list[Row] = []
    for name, counts in filters.items():
        removed += [{"filter": name, **row} for row in counts.rows("identity", "removed")]
    return {"filters": removed, "overlap": list(overlap.rows("part"))}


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
