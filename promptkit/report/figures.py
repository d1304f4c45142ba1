"""What all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

from promptkit import files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@contextmanager
def figure(target: Path | IO[bytes], width: float, height: float) -> Iterator["Figure"]:
    """A figure to draw on, which is then saved as a PNG."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # A label with a dollar sign in it is text, not mathematics.
    with rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        canvas = Figure(figsize=(width, height), layout="constrained")
        yield canvas
        with files.atomic(target) if isinstance(target, Path) else nullcontext(target) as scratch:
            canvas.savefig(scratch, format="png", dpi=130)


def log_x(axes: "Axes") -> None:
    """Make the x axis logarithmic, with its ticks as plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:.10g}")
    axes.xaxis.set_minor_formatter("")
