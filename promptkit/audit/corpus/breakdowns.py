"""Further counts over a corpus: what filters remove and from whom, and what another one shares."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from promptkit.audit import identities, word_lists
from promptkit.audit.corpus.overlap import Passages
from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.counts import ToxicCounts
from promptkit.audit.shared import Row
from promptkit.data.files.streams import file_digest
from promptkit.runs.identity import digest


class Breakdowns:
    """The tables of --by-identity, --words and --against."""

    def __init__(self, by_identity: bool, words: str | Path | None, against: Sequence[CorpusFile]):
        self.by_identity, self.against = by_identity, against
        self.words = word_lists.read_words(Path(words)) if words else []
        self.paths = [words, *(file.path for file in against)]

    def identity(self) -> dict[str, bool | str | list[str] | None]:
        """These options' part of the run's identity."""
        return {
            "by_identity": self.by_identity,
            "words": digest(self.words) if self.words else None,
            "against": [file_digest(file.path) for file in self.against],
        }

    def tables(
        self, scored: Iterable[tuple[str, float | None]], threshold: float
    ) -> dict[str, list[Row]]:
        """`scored` is each text with its toxicity. It is read only if a table needs it."""
        filters = {"toxicity": ToxicCounts(threshold), "words": ToxicCounts(1)}
        finder = word_lists.finder(self.words) if self.words else None
        other_corpus = Passages(text for file in self.against for text, _ in file.texts())
        overlap = ToxicCounts(threshold)
        for text, score in scored if self.by_identity or self.against else ():
            if self.against:
                overlap.add(["shared" if text in other_corpus else "not shared"], score)
            if self.by_identity:
                terms = identities.mentioned(text) or ["(none)"]
                filters["toxicity"].add(terms, score)
                if finder:
                    filters["words"].add(terms, bool(finder.search(text)) if text.strip() else None)
        removed: list[Row] = []
        for name, counts in filters.items():
            for group in counts.ranked():
                cells = {"texts": group.texts, "missing": group.missing, "removed": group.toxic}
                share = group.share().columns("removed_share")
                removed.append({"filter": name, "identity": group.name, **cells, **share})
        return {"filters": removed, "overlap": list(overlap.rows("part"))}
