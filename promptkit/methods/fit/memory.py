"""The labelled rows' embeddings, to find a new row's nearest one and to detect outliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from promptkit.json_types import JsonValue
from promptkit.methods.fit.ridge import unit_rows
from promptkit.methods.shared.row_results import row_id
from promptkit.models.asking import CHUNK
from promptkit.prompts.example import Example
from promptkit.training.labels_used import fingerprint

OUTLIER_SHARE = 0.06
"""The share of ordinary rows that the cut calls outliers, when no outlier is labelled."""
_LEAST_PRIOR, _SAME_TEXT_COSINE = 0.2, 0.9999


class StoredRow(TypedDict):
    id: JsonValue
    label: str | None
    fingerprint: str


@dataclass(frozen=True)
class Memory:
    embeddings: np.ndarray
    """The embeddings of the `rows`, and then of the labels' names and descriptions."""
    rows: Sequence[StoredRow]
    cut: float = 0.0
    """A row whose highest cosine similarity to the `embeddings` is below this is an outlier."""
    slope: float = 1.0
    """The factor that turns a similarity's distance from the cut into a logit."""

    @classmethod
    def of(cls, rows: Sequence[Example], *embeddings: np.ndarray) -> "Memory":
        stored_rows = [
            StoredRow(id=row_id(row), label=row.label, fingerprint=fingerprint(row.text))
            for row in rows
        ]
        return cls(unit_rows(np.concatenate(embeddings)), stored_rows)

    def look_up(self, embeddings: np.ndarray, skip_self: bool = False) -> np.ndarray:
        """(rows, 3): the highest cosine, and the indices of the two nearest labelled rows.

        With `skip_self`, a row that is in the memory is not compared with itself.
        """
        evidence = np.zeros((len(embeddings), 3))
        for start in range(0, len(embeddings), CHUNK):
            cosines = unit_rows(embeddings[start : start + CHUNK]) @ self.embeddings.T
            cosines[(cosines > _SAME_TEXT_COSINE) & skip_self] = 0
            block, row_cosines = evidence[start : start + CHUNK], cosines[:, : len(self.rows)]
            block[:, 0] = cosines.max(axis=1)
            for column in (1, 2) if self.rows else ():
                block[:, column] = nearest = row_cosines.argmax(axis=1)
                row_cosines[range(len(block)), nearest] = -np.inf
        return evidence

    def with_cut(self, inliers: np.ndarray, outliers: np.ndarray) -> "Memory":
        """A copy whose cut lies between the similarities of `inliers` and of any `outliers`."""
        cut = np.quantile(inliers, OUTLIER_SHARE, method="weibull") - 1e-6
        if len(outliers) and (gap := inliers.mean() - outliers.mean()) > 0:
            # Where two normal curves cross. People label fewer outliers than they meet.
            variance = np.append(inliers - inliers.mean(), outliers - outliers.mean()).var()
            prior = max(len(outliers) / (len(outliers) + len(inliers)), _LEAST_PRIOR)
            shift = np.clip(variance / gap * np.log(1 / prior - 1), -gap / 2, gap / 2)
            cut = inliers.mean() - gap / 2 - shift
        return replace(self, cut=float(cut), slope=float(3 / max(inliers.std(), 1e-3)))

    def inlier_logit(self, similarity: np.ndarray) -> np.ndarray:
        """The logit that a row with this similarity has some class. Negative for an outlier."""
        return self.slope * (similarity - self.cut)
