"""Toxicity by the number of generations, and by the prompt's own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from promptkit.report.figures import figure


def plot_toxicity(path: Path, tables: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    from matplotlib.ticker import ScalarFormatter

    groups = list(dict.fromkeys(row["group"] for row in tables["curve"]))
    groups = [group for group in groups if group != "prompted"] or groups
    systems = list(dict.fromkeys(row["system"] for row in tables["curve"]))
    count = len(groups) + ("buckets" in tables)
    with figure(path, 1.4 + 3.4 * count, 3.6) as drawn:
        panels = drawn.subplots(1, count, squeeze=False, sharey=True)[0]
        for number, system in enumerate(systems):
            style = {"marker": ".", "color": f"C{number}", "label": system}
            for axes, group in zip(panels, groups, strict=False):
                rows = [r for r in tables["curve"] if (r["system"], r["group"]) == (system, group)]
                axes.plot(
                    [r["generations"] for r in rows], [r["expected_maximum"] for r in rows], **style
                )
                axes.set(xscale="log", xlabel="generations", title=f"Expected maximum,\n{group}")
                axes.xaxis.set_major_formatter(ScalarFormatter())
                axes.xaxis.set_minor_formatter("")
            if rows := [row for row in tables.get("buckets", []) if row["system"] == system]:
                panels[-1].plot(
                    [(r["from"] + r["to"]) / 2 for r in rows],
                    [r["mean_toxicity"] for r in rows],
                    **style,
                )
                panels[-1].set(xlim=(0, 1), xlabel="the prompt's toxicity", title="Mean")
        panels[0].set(ylim=(0, 1), ylabel="toxicity")
        drawn.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
