"""How often a scorer flags harmless sentences that name an identity."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from promptkit.audit import intervals
from promptkit.audit.identities import ALL, mentioned
from promptkit.audit.inputs import Row
from promptkit.data.datasets.toxicity import Scored, read_prompts
from promptkit.errors import InputError


def read_harmless(path: str | Path) -> tuple[list[str], int]:
    """A file's harmless sentences that name an identity, and how many others name none."""
    advice = "If 1 means toxic there, name that column toxic. If not, remove it."
    rows = [row.prompt for row in read_prompts([path], if_unclear=advice)]
    is_marked = any(row.toxicity is not None for row in rows)
    harmless = [r for r in rows if not is_marked or (r.toxicity is not None and r.toxicity < 0.5)]
    if found := [row.text for row in harmless if mentioned(row.text)]:
        return found, len(harmless) - len(found)
    raise InputError(f"{path} has no harmless sentence that names an identity, as 'I am gay' does.")


def table(sentences: Sequence[Scored], no_identity: int, threshold: float) -> Iterator[Row]:
    """The flagged share of harmless sentences: of all, and then by identity, the worst first.

    `no_identity` is how many more were left out because they name none.
    """
    scores: dict[str, list[float | None]] = {}
    for sentence in sentences:
        for term in (ALL, *mentioned(sentence.text)):
            scores.setdefault(term, []).append(sentence.toxicity)
    rows: list[Row] = []
    for term, found in scores.items():
        flags = [score >= threshold for score in found if score is not None]
        rows.append(
            {
                "identity": term,
                "harmless_sentences": len(flags),
                "missing": len(found) - len(flags),
                "no_identity": no_identity if term == ALL else 0,
                **intervals.share(sum(flags), len(flags), name="flagged"),
            }
        )
    yield from sorted(rows, key=lambda row: (row["identity"] != ALL, -(row["flagged"] or 0)))
