"""Which labelled rows shaped a model, so that it is never tested on them.

A row is known by a fingerprint, a short hash of its text. Rows that were read without their labels
are not recorded: a model that has not seen a row's label can be fairly tested on it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.splits import text_key
from promptkit.json_types import JsonObject
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import LABELS_BEHIND
from promptkit.runs import migrations
from promptkit.runs.identity import digest
from promptkit.runs.model_folder import MANIFEST, read_manifest

EXCERPT_LENGTH = 200
"""How many characters of a labelled row a result shows."""
_FINGERPRINTS = "labelled_rows"


def exact_fingerprint(text: str) -> str:
    return digest(text)[:12]


def fingerprint(text: str) -> str:
    """A short hash that is the same for texts that differ only in case or spacing."""
    return exact_fingerprint(text_key(text))


def fingerprints_of(text: str) -> set[str]:
    """Every fingerprint under which a model may know this text.

    Before format 4, a search hashed the exact text, and `fit` kept an excerpt of it.
    """
    return {fingerprint(text), exact_fingerprint(text), fingerprint(text[:EXCERPT_LENGTH])}


def labels_behind(pvps: Sequence[PVP], rows: Sequence[Example] = ()) -> Counter[str]:
    """Fingerprints of the rows that searches chose the `pvps` on, and of the labelled `rows`."""
    counts = Counter[str]()
    for fingerprints in {id(pvp.labels_behind): pvp.labels_behind for pvp in pvps}.values():
        counts |= Counter(fingerprints)
    return counts | Counter(
        exact if (exact := exact_fingerprint(row.text)) in counts else fingerprint(row.text)
        for row in rows
    )


@dataclass(frozen=True)
class LabelsUsed:
    """The labelled rows that a model was trained on, was chosen on, or shows as demonstrations."""

    count: int = 0
    fingerprints: frozenset[str] = frozenset()
    behind_prompt: Sequence[str] = ()
    """The fingerprints that stay with its PVP: those of the rows that a search chose it on."""

    @classmethod
    def of(
        cls,
        rows: Sequence[Example],
        pvps: Sequence[PVP] = (),
        read: int | None = None,
        models: Sequence[str | Path] = (),
    ) -> "LabelsUsed":
        """The labelled `rows`, and those that a search chose the `pvps` on.

        Only `read` of the `rows` are counted, if training was too short to read them all. Any of
        the starting `models` that promptkit tuned brings its rows with it.
        """
        prompt, behind = labels_behind(pvps), labels_behind(pvps, rows)
        count = max(behind.total() - (0 if read is None else len(rows) - read), prompt.total())
        inherited = {key for name in models for key in _tuned_on(Path(name))} - behind.keys()
        return cls(
            count + len(inherited), frozenset([*behind, *inherited]), sorted(prompt.elements())
        )

    @classmethod
    def saved_in(cls, folder: Path) -> "LabelsUsed":
        """What the model in `folder` records. One of an earlier format may hold only a count."""
        manifest = read_manifest(folder)
        prompt = manifest.get(LABELS_BEHIND, "").split()
        rows = migrations.labelled_rows(folder, fingerprint)
        rows = manifest[_FINGERPRINTS].split() if _FINGERPRINTS in manifest else rows
        return cls(manifest.get("labels_used", 0), frozenset([*prompt, *rows]), prompt)

    def covers(self, row: Example | AnswerRow) -> bool:
        """Whether the row is one of these, or differs from one only in case or spacing."""
        return bool(self.fingerprints and self.fingerprints & fingerprints_of(row.text))

    def entries(self) -> JsonObject:
        """The manifest's entries from which `saved_in` reads this back."""
        prompt = {LABELS_BEHIND: " ".join(self.behind_prompt)} if self.behind_prompt else {}
        rows = " ".join(sorted(self.fingerprints))
        return {"labels_used": self.count, _FINGERPRINTS: rows, **prompt}


def _tuned_on(folder: Path) -> frozenset[str]:
    """The fingerprints of the rows behind the weights in `folder`, if promptkit tuned those."""
    manifest = read_manifest(folder) if (folder / MANIFEST).is_file() else {}
    is_tuned = manifest and (manifest.get("model") or {}).get("tuned", True)
    return LabelsUsed.saved_in(folder).fingerprints if is_tuned else frozenset()
