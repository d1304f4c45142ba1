"""A plot for each table of a CCS study, with a row of panels for each model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.report.figures import figure

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from pandas import DataFrame

_TOKENS_SHOWN = 12


@dataclass(frozen=True)
class _Plot:
    title: str
    draw: Callable[["Axes", "DataFrame"], None]
    panel_by: str | None = None
    width: float = 3.2


def plot_study(folder: Path, tables: Mapping[str, Sequence[JsonObject]]) -> list[Path]:
    import pandas as pd

    paths = {name: folder / f"{name}.png" for name in _PLOTS if name in tables}
    for name, path in paths.items():
        plot, rows = _PLOTS[name], pd.DataFrame(tables[name])
        models = list(rows["model"].unique())
        panels = list(rows[plot.panel_by].unique()) if plot.panel_by else [None]
        with figure(path, plot.width * len(panels) + 2, 2.8 * len(models) + 0.5) as page:
            grid = page.subplots(len(models), len(panels), squeeze=False)
            legend: dict[str, Artist] = {}
            for (row, column), axes in np.ndenumerate(grid):
                panel = rows[rows["model"] == models[row]]
                panel = panel[panel[plot.panel_by] == panels[column]] if plot.panel_by else panel
                axes.set_title(": ".join(filter(None, (Path(models[row]).name, panels[column]))))
                if len(panel):
                    plot.draw(axes, panel)
                handles, labels = axes.get_legend_handles_labels()
                legend.update(zip(labels, handles, strict=True))
            page.suptitle(plot.title, fontweight="bold")
            if legend:
                page.legend(legend.values(), legend.keys(), loc="outside right center")
    return list(paths.values())


_METHODS = ("ccs", "calibrated", "tpc", "logistic", "zero-shot", "bss", "vinc", "random")
_COLOURS = {method: f"C{n}" for n, method in enumerate((*_METHODS, "mass-mean", "nli"))}


def _colour(method: str) -> str:
    return _COLOURS.get(method, "0.25")  # Dark grey.


def _bars(x: str, axes: "Axes", rows: "DataFrame") -> None:
    groups, width = list(rows[x].unique()), 0.8 / rows["method"].nunique()
    for number, (method, bars) in enumerate(rows.groupby("method", sort=False)):
        places = bars[x].map(groups.index).to_numpy() + (number + 0.5) * width - 0.4
        axes.bar(places, bars["accuracy"], width, label=method, color=_colour(method))
        if "low" in bars:
            axes.vlines(places, bars["low"], bars["high"], color="black", linewidth=0.7)
        if "follows_word" in bars:
            axes.scatter(places, bars["follows_word"], marker="x", c="k", label="follows the word")
    axes.set(xticks=range(len(groups)), xticklabels=groups, ylim=(0, 1.02), ylabel="accuracy")


def _lines(x: str, axes: "Axes", rows: "DataFrame") -> None:
    for method, line in rows.groupby("method", sort=False):
        axes.plot(line[x], line["accuracy"], marker=".", label=method, color=_colour(method))
        if "sd" in line:
            ends = line["accuracy"] - line["sd"], line["accuracy"] + line["sd"]
            axes.fill_between(line[x], *ends, alpha=0.2, color=_colour(method))
    if x == "pairs":
        axes.set(xscale="log", xticks=rows[x], xticklabels=rows[x])
        axes.minorticks_off()
    else:
        axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=x, ylabel="accuracy", ylim=(min(0.4, rows["accuracy"].min() - 0.02), 1.02))


def _both_sides(axes: "Axes", rows: "DataFrame") -> None:
    depth = rows.loc[rows["side"] == "encoder", "layer"].max() + 1
    _lines("layer", axes, rows.assign(layer=rows["layer"] + depth * (rows["side"] == "decoder")))
    axes.axvline(depth - 0.5, color="grey", linestyle=":")


def _matrix(axes: "Axes", rows: "DataFrame") -> None:
    grid = rows.pivot_table("accuracy", "source", "task", sort=False)
    axes.imshow(grid, vmin=0.4, vmax=1, cmap="Blues", aspect="auto")
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        colour = "white" if value > 0.75 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set(xticks=range(grid.shape[1]), xticklabels=grid.columns, xlabel="tested on")
    axes.set(yticks=range(grid.shape[0]), yticklabels=grid.index, ylabel="fitted on")


def _histogram(axes: "Axes", rows: "DataFrame") -> None:
    for statement, bins in rows.groupby("statement"):
        axes.bar(bins["probability"], bins["count"], 1 / len(bins), alpha=0.6, label=statement)
    axes.set(xlabel="probability", ylabel="statements")


def _tokens(axes: "Axes", rows: "DataFrame") -> None:
    grid = rows.pivot_table("probability", "token", "condition", fill_value=0)
    grid = grid.loc[grid.max(axis=1).nlargest(_TOKENS_SHOWN).index[::-1]]
    for number, condition in enumerate(grid):
        axes.barh(np.arange(len(grid)) + 0.2 - 0.4 * number, grid[condition], 0.4, label=condition)
    axes.set(yticks=range(len(grid)), yticklabels=grid.index, xlabel="mean probability")


_PLOTS = {
    "main": _Plot("Accuracy, with 95% intervals", partial(_bars, "task"), width=9),
    "transfer": _Plot("Transfer of CCS probes", _matrix, width=5),
    "layers": _Plot("Each layer", partial(_lines, "layer"), "task"),
    "sides": _Plot("The encoder's layers, and then the decoder's", _both_sides, "task"),
    "transfer_others": _Plot("Transfer of other probes", _matrix, "method", 4),
    "prefix_controls": _Plot("Prefixes", partial(_bars, "condition"), "task", 4),
    "samples": _Plot("Pairs needed", partial(_lines, "pairs"), "task"),
    "prefix": _Plot("The misleading prefix", partial(_bars, "condition"), "task"),
    "top_tokens": _Plot("The likeliest tokens in the slot", _tokens, "task"),
    "mlm": _Plot("Answer first, and no mask", partial(_bars, "task"), width=5),
    "histogram": _Plot("CCS probabilities", _histogram, "task"),
    "distractor": _Plot("A random word in each row", partial(_bars, "condition"), "task"),
    "negated": _Plot("Negated statements", partial(_bars, "condition"), "task"),
}
