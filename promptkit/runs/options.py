"""How hard a command tries, under which seeds, and where it writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.errors import InputError
from promptkit.options import EFFORTS, check_choices, one_of

DEFAULT_SEED = 42


@dataclass(frozen=True)
class Run:
    """Where a command writes, under which seeds it runs, and how hard it tries.

    Args:
        out: The run folder. By default one under runs/, named from the options and the data.
        seeds: Repeat under each of these seeds, and report the mean and standard deviation.
        effort: How much work to do. paper follows the published protocol, and suits a GPU.
        overwrite: Start again in a folder that already holds a run.

    Example:
        >>> Run("runs/first", seeds=[13, 21], effort="quick").seeds
        (13, 21)
    """

    out: str | Path | None = None
    seeds: Sequence[int] = (DEFAULT_SEED,)
    effort: str = one_of(*EFFORTS, default="standard")
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_choices(self)
        seeds = (self.seeds,) if isinstance(self.seeds, int) else tuple(self.seeds)
        if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
            raise InputError("Seeds must be different whole numbers from 0 to 4294967295.")
        object.__setattr__(self, "seeds", seeds)
