"""The labelled rows that a model remembers, to say which is nearest a new row, and how near."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from promptkit.data.splits import text_key
from promptkit.models.asking import CHUNK
from promptkit.prompts.example import Example
from promptkit.training.labels_used import EXCERPT_LENGTH, fingerprint

STRAY_SHARE = 0.06
"""The share of ordinary rows that falls beyond the cut, where no stray row is labelled."""
_LEAST_PRIOR, _SAME = 0.2, 0.9999


def excerpt(row: Example) -> dict[str, Any]:
    """What a result shows of a labelled row."""
    row_id = row.id if isinstance(row.id, int | float | str | None) else str(row.id)
    # An id is saved with the model, so it must not spell out the text.
    texts = filter(None, map(text_key, row.texts))
    is_text = isinstance(row_id, str) and any(text in text_key(row_id) for text in texts)
    return {"id": row.place if is_text else row_id, "text": row.text[:EXCERPT_LENGTH]}


def without_text(entry: dict[str, Any]) -> dict[str, Any]:
    """What a saved model may keep of an entry that has a row's `excerpt`."""
    return {key: value for key, value in entry.items() if key != "text"}


@dataclass(frozen=True)
class Memory:
    embeddings: np.ndarray
    """Those of the `rows`, and then those of the labels' names and descriptions."""
    rows: Sequence[dict[str, Any]]
    """Each one's `id`, `label` and `fingerprint`."""
    cut: float = 0.0
    """A row whose nearness is below this is unlike all of them."""
    slope: float = 1.0
    """What turns a nearness's distance from the cut into a logit."""

    @classmethod
    def of(cls, rows: Sequence[Example], *embeddings: np.ndarray) -> "Memory":
        kept = [
            {"id": excerpt(row)["id"], "label": row.label, "fingerprint": fingerprint(row.text)}
            for row in rows
        ]
        return cls(_unit(np.concatenate(embeddings)), kept)

    def look_up(self, embeddings: np.ndarray, others: bool = False) -> np.ndarray:
        """(rows, 3): the highest cosine, and the numbers of the two nearest labelled rows.

        With `others`, a row that is itself remembered is compared with the others alone.
        """
        found = np.zeros((len(embeddings), 3))
        for start in range(0, len(embeddings), CHUNK):
            cosines = _unit(embeddings[start : start + CHUNK]) @ self.embeddings.T
            cosines[(cosines > _SAME) & others] = 0
            own, rows = found[start : start + CHUNK], cosines[:, : len(self.rows)]
            own[:, 0] = cosines.max(axis=1)
            for place in (1, 2) if self.rows else ():
                own[:, place] = nearest = rows.argmax(axis=1)
                rows[range(len(rows)), nearest] = -np.inf
        return found

    def with_cut(self, usual: np.ndarray, strays: np.ndarray) -> "Memory":
        """With a cut between these nearnesses: of rows that have a class, and of any with none."""
        cut = np.quantile(usual, STRAY_SHARE, method="weibull") - 1e-6
        if len(strays) and (gap := usual.mean() - strays.mean()) > 0:
            # Where two normal curves cross. People label fewer strays than they meet.
            variance = np.append(usual - usual.mean(), strays - strays.mean()).var()
            prior = max(len(strays) / (len(strays) + len(usual)), _LEAST_PRIOR)
            shift = np.clip(variance / gap * np.log(1 / prior - 1), -gap / 2, gap / 2)
            cut = usual.mean() - gap / 2 - shift
        return replace(self, cut=float(cut), slope=float(3 / max(usual.std(), 1e-3)))

    def fits(self, nearness: np.ndarray) -> np.ndarray:
        """The logit that a row so near has some class. It is negative for a stray."""
        return self.slope * (nearness - self.cut)


def _unit(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9)
