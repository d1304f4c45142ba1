"""What all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from promptkit import files

# A label with a dollar sign in it is text, not mathematics.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def figure(target: Path | IO[bytes], width: float, height: float) -> Iterator[Any]:
    """A figure to draw on, which is then saved as a PNG."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        drawn = Figure(figsize=(width, height), layout="constrained")
        yield drawn
        with files.atomic(target) if isinstance(target, Path) else nullcontext(target) as scratch:
            drawn.savefig(scratch, format="png", dpi=130)


def log_x(axes: Any) -> None:
    """Make the x axis logarithmic, with its ticks as plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:.10g}")
    axes.xaxis.set_minor_formatter("")
