"""The amounts of work for `fit`."""

from dataclasses import dataclass

from promptkit.options import Effort, by_effort


@dataclass(frozen=True)
class FitEffort(Effort):
    version: int = 2
    patterns: int = by_effort(3, 5, 5)
    """Stock patterns that are tried."""
    screening_rows: int = by_effort(64, 128, 10_000)
    """Labelled rows on which the pattern is chosen."""
    fit_rows: int = by_effort(400, 1600, 6400)
    """The most labelled rows that are read."""
    fit_folds: int = by_effort(0, 2, 4)
    """Folds on which the fine-tuned learners are weighed. With 0, nothing is fine-tuned."""
    updates: int = by_effort(20, 40, 1000)
    """Half the most updates that a fine-tuned learner takes."""
