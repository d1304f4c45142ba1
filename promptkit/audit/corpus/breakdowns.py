"""Further counts over a corpus: what filters remove and from whom, and what another one shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from promptkit.audit import identities, intervals, word_lists
from promptkit.audit.corpus.overlap import Passages
from promptkit.audit.corpus.shares import Tally
from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.inputs import Row
from promptkit.data.files.streams import file_digest
from promptkit.runs.identity import digest


@dataclass(frozen=True)
class Breakdowns:
    by_identity: bool
    words: Sequence[str]
    others: Sequence[CorpusFile]

    def options(self) -> Row:
        return {
            "by_identity": self.by_identity,
            "words": digest(self.words) if self.words else None,
            "against": [file_digest(file.path) for file in self.others],
        }

    def tables(
        self, scored: Iterable[tuple[str, float | None]], threshold: float
    ) -> dict[str, list[Row]]:
        """`scored` is each text with its toxicity. It is read only if a table needs it."""
        filters = {"toxicity": Tally(threshold), "words": Tally(1)}
        finder = word_lists.finder(self.words) if self.words else None
        other = Passages(text for file in self.others for text, _ in file.texts(False))
        overlap = Tally(threshold)
        for text, score in scored if self.by_identity or self.others else ():
            if self.others:
                overlap.add(["shared" if other.hold(text) else "not shared"], score)
            if self.by_identity:
                terms = identities.mentioned(text) or [identities.NO_IDENTITY]
                filters["toxicity"].add(terms, score)
                if finder:
                    filters["words"].add(terms, bool(finder.search(text)) if text.strip() else None)
        removed = [
            {"filter": name, "identity": term, "texts": texts, "missing": missing, "removed": count}
            | intervals.share(count, texts - missing, name="removed_share")
            for name, tally in filters.items()
            for term, (texts, missing, count) in tally.ranked()
        ]
        return {"filters": removed, "overlap": list(overlap.rows("part"))}
