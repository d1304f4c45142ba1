"""Learning curves, shaded over the range of scores in which they are compared."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from promptkit.report.figures import figure, log_x
from promptkit.selection.advantage import Advantage, Point, curve


def plot_curves(
    path: Path, curves: Mapping[str, Sequence[Point]], advantage: Advantage, metric: str
) -> None:
    with figure(path, 6.4, 4.2) as canvas:
        axes = canvas.subplots()
        for method, points in curves.items():
            (line,) = axes.plot(*curve(points), label=method)
            sizes, scores = [point.size for point in points], [point.score for point in points]
            axes.scatter(sizes, scores, s=10, alpha=0.4, color=line.get_color())
        if advantage.window:
            axes.axhspan(*advantage.window, color="grey", alpha=0.12, label="scores compared")
        error = "" if advantage.error is None else f" ± {advantage.error:,.0f}"
        bound = "" if advantage.window else ", or further from zero"
        axes.set(xlabel="labelled rows", ylabel=metric)
        axes.set_title(f"The prompt is worth {advantage.rows:,.0f}{error} rows{bound}")
        log_x(axes)
        if len(all_sizes := {point.size for points in curves.values() for point in points}) <= 6:
            axes.set_xticks(sorted(all_sizes))  # A short range may hold no power of ten.
        axes.legend(title="best so far")
