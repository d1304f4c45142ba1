"""The amounts of work for `train` and `advantage`, and the settings of the learning curves."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptkit.errors import InputError
from promptkit.options import by_effort
from promptkit.training.options import TrainingEffort


@dataclass(frozen=True)
class TuningEffort(TrainingEffort):
    version: int = 2
    demo_draws: int = by_effort(2, 4, 16)
    """Sets of demonstrations that a prediction averages over."""


_PUBLISHED_SIZES = (10, 15, 20, 32, 50, 70, 100, 150, 200, 320, 500, 750, 1000, 1500, 2240)


@dataclass(frozen=True)
class CurveEffort(TuningEffort):
    version: int = 3
    curve_sizes: tuple[int, ...] = by_effort((10, 40), (10, 32, 100), _PUBLISHED_SIZES)
    curve_seeds: int = by_effort(2, 2, 4)
    curve_test_rows: int | None = by_effort(100, 200, None)
    student_rate: float = by_effort(6e-5, 5e-5, 1e-5)
    """The learning rate of the classifier that has a new head and no prompt."""


@dataclass(frozen=True)
class Curves:
    """Which learning curves `advantage` trains.

    Args:
        sizes: Labelled rows in all, at each point of a curve. By default, set by `effort`.
        null: Add a curve for the same pattern with label words that mean nothing.

    Example:
        >>> Curves([10, 32, 100], null=True).sizes
        [10, 32, 100]
    """

    sizes: Sequence[int] = ()
    null: bool = False

    def __post_init__(self) -> None:
        if self.sizes and (len(set(self.sizes)) < 2 or min(self.sizes) < 1):
            raise InputError("A curve needs two --sizes or more, each of 1 row or more.")
