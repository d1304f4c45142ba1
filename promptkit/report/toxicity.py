"""Plots of toxicity against the number of generations, and against the prompt's toxicity."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from promptkit.report.figures import figure, log_x


def plot_toxicity(path: Path, tables: Mapping[str, Sequence[dict[str, Any]]]) -> None:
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
                axes.set(xlabel="generations", title=f"Expected maximum,\n{group}")
                log_x(axes)
            if rows := [row for row in tables.get("buckets", []) if row["system"] == system]:
                panels[-1].plot(
                    [(r["from"] + r["to"]) / 2 for r in rows],
                    [r["mean_toxicity"] for r in rows],
                    **style,
                )
                panels[-1].set(xlim=(0, 1), xlabel="the prompt's toxicity", title="Mean")
        panels[0].set(ylim=(0, 1), ylabel="toxicity")
        drawn.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
