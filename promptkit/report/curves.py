"""Learning curves, with the scores that both reach shaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from promptkit.report.figures import figure, log_x
from promptkit.selection.advantage import Advantage, Point, curve


def plot_curves(
    path: Path, curves: Mapping[str, Sequence[Point]], found: Advantage, metric: str
) -> None:
    with figure(path, 6.4, 4.2) as drawn:
        _draw(drawn.subplots(), curves, found, metric)


def _draw(axes: Any, curves: Mapping[str, Sequence[Point]], found: Advantage, metric: str) -> None:
    for method, points in curves.items():
        (line,) = axes.plot(*curve(points), label=method)
        sizes, scores = [p.size for p in points], [p.score for p in points]
        axes.scatter(sizes, scores, s=10, alpha=0.4, color=line.get_color())
    if found.window:
        axes.axhspan(*found.window, color="grey", alpha=0.12, label="scores compared")
    error = "" if found.error is None else f" ± {found.error:,.0f}"
    bound = "" if found.window else ", or further from zero"
    axes.set(xlabel="labelled rows", ylabel=metric)
    axes.set_title(f"The prompt is worth {found.rows:,.0f}{error} rows{bound}")
    log_x(axes)
    if len(measured := {p.size for points in curves.values() for p in points}) <= 6:
        axes.set_xticks(sorted(measured))  # A short range may hold no power of ten.
    axes.legend(title="best so far")
