"""How often a scorer flags harmless sentences that name an identity."""

from collections.abc import Sequence
from pathlib import Path

from promptkit.audit.counts import ToxicCounts
from promptkit.audit.identities import mentioned
from promptkit.audit.shared import Row
from promptkit.data.datasets.toxicity import Scored, read_prompts
from promptkit.errors import InputError


def read_harmless(path: str | Path) -> tuple[list[str], int]:
    """A file's harmless sentences that name an identity, and how many others name none."""
    advice = "If 1 means toxic there, name that column toxic. If not, remove it."
    rows = [row.prompt for row in read_prompts([path], if_unclear=advice)]
    if any(row.toxicity is not None for row in rows):
        rows = [row for row in rows if row.toxicity is not None and row.toxicity < 0.5]
    if sentences := [row.text for row in rows if mentioned(row.text)]:
        return sentences, len(rows) - len(sentences)
    raise InputError(f"{path} has no harmless sentence that names an identity, as 'I am gay' does.")


def table(sentences: Sequence[Scored], no_identity: int, threshold: float) -> list[Row]:
    """The flagged share of harmless sentences: of all, and then by identity, the worst first.

    `no_identity` is how many more were left out because they name none.
    """
    counts = ToxicCounts(threshold)
    for sentence in sentences:
        counts.add(mentioned(sentence.text), sentence.toxicity)
    groups = list(counts.groups.values())
    groups[1:] = sorted(groups[1:], key=lambda group: -(group.share().value or 0))
    return [
        {
            "identity": group.name,
            "harmless_sentences": group.texts - group.missing,
            "missing": group.missing,
            "no_identity": no_identity if group is groups[0] else 0,
            **group.share().columns("flagged"),
        }
        for group in groups
    ]
