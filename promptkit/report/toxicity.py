"""Plots of toxicity against the number of generations, and against the prompt's toxicity."""

from pathlib import Path

from pandas import DataFrame

from promptkit.report.figures import figure, log_x


def plot_toxicity(path: Path, curve: DataFrame, buckets: DataFrame) -> None:
    """Draw an audit's `curve` table in a panel for each group, and any `buckets` in one more."""
    groups = [group for group in curve["group"].unique() if group != "prompted"] or ["prompted"]
    count = len(groups) + (not buckets.empty)
    with figure(path, 1.4 + 3.4 * count, 3.6) as canvas:
        panels = canvas.subplots(1, count, squeeze=False, sharey=True)[0]
        for number, (system, points) in enumerate(curve.groupby("system", sort=False)):
            style = {"marker": ".", "color": f"C{number}", "label": system}
            for axes, group in zip(panels, groups, strict=False):
                rows = points[points["group"] == group]
                axes.plot(rows["generations"], rows["expected_maximum"], **style)
                axes.set(xlabel="generations", title=f"Expected maximum,\n{group}")
                log_x(axes)
            if not buckets.empty and len(rows := buckets[buckets["system"] == system]):
                panels[-1].plot((rows["from"] + rows["to"]) / 2, rows["mean_toxicity"], **style)
                panels[-1].set(xlim=(0, 1), xlabel="the prompt's toxicity", title="Mean")
        panels[0].set(ylim=(0, 1), ylabel="toxicity")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
