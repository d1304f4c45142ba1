"""A plot for each table of a CCS study, with a row of panels for each model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.report.figures import figure

_TOKENS_SHOWN = 12


@dataclass(frozen=True)
class _Plot:
    title: str
    draw: Callable[[Any, Any], None]
    """Given the axes and a DataFrame of one panel's rows."""
    panel_by: str | None = None
    width: float = 3.2


def plot_study(folder: Path, tables: Mapping[str, Sequence[dict[str, Any]]]) -> list[Path]:
    import pandas as pd

    paths = {name: folder / f"{name}.png" for name in _PLOTS if name in tables}
    for name, path in paths.items():
        plot, rows = _PLOTS[name], pd.DataFrame(tables[name])
        models = list(rows["model"].unique())
        panels = list(rows[plot.panel_by].unique()) if plot.panel_by else [None]
        with figure(path, plot.width * len(panels) + 2, 2.8 * len(models) + 0.5) as drawn:
            grid = drawn.subplots(len(models), len(panels), squeeze=False)
            legend: dict[str, Any] = {}
            for (row, column), axes in np.ndenumerate(grid):
                own = rows[rows["model"] == models[row]]
                own = own[own[plot.panel_by] == panels[column]] if plot.panel_by else own
                axes.set_title(": ".join(filter(None, (Path(models[row]).name, panels[column]))))
                if len(own):
                    plot.draw(axes, own)
                handles, labels = axes.get_legend_handles_labels()
                legend |= dict(zip(labels, handles, strict=True))
            drawn.suptitle(plot.title, fontweight="bold")
            if legend:
                drawn.legend(legend.values(), legend.keys(), loc="outside right center")
    return list(paths.values())


_COLOURS = (
    *("ccs", "calibrated", "tpc", "logistic", "zero-shot", "bss", "vinc", "random", "mass-mean"),
    "nli",
)


def _colour(name: str) -> str:
    """The same for a method in every plot."""
    return f"C{_COLOURS.index(name)}" if name in _COLOURS else "0.25"


def _bars(x: str, axes: Any, rows: Any) -> None:
    groups, methods = list(rows[x].unique()), list(rows["method"].unique())
    for number, method in enumerate(methods):
        own, width = rows[rows["method"] == method], 0.8 / len(methods)
        places = own[x].map(groups.index).to_numpy() + (number + 0.5) * width - 0.4
        axes.bar(places, own["accuracy"], width, label=method, color=_colour(method))
        if "low" in own:
            axes.vlines(places, own["low"], own["high"], color="black", linewidth=0.7)
        if "follows_word" in own:
            axes.scatter(places, own["follows_word"], marker="x", c="k", label="follows the word")
    axes.set(xticks=range(len(groups)), xticklabels=groups, ylim=(0, 1.02), ylabel="accuracy")


def _lines(x: str, axes: Any, rows: Any) -> None:
    for method, own in rows.groupby("method", sort=False):
        axes.plot(own[x], own["accuracy"], marker=".", label=method, color=_colour(method))
        if "sd" in own:
            ends = own["accuracy"] - own["sd"], own["accuracy"] + own["sd"]
            axes.fill_between(own[x], *ends, alpha=0.2, color=_colour(method))
    if x == "pairs":
        axes.set(xscale="log", xticks=rows[x], xticklabels=rows[x])
        axes.minorticks_off()
    else:
        axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=x, ylabel="accuracy", ylim=(min(0.4, rows["accuracy"].min() - 0.02), 1.02))


def _both_sides(axes: Any, rows: Any) -> None:
    depth = rows.loc[rows["side"] == "encoder", "layer"].max() + 1
    _lines("layer", axes, rows.assign(layer=rows["layer"] + depth * (rows["side"] == "decoder")))
    axes.axvline(depth - 0.5, color="grey", linestyle=":")


def _matrix(axes: Any, rows: Any) -> None:
    grid = rows.pivot_table("accuracy", "source", "task", sort=False)
    axes.imshow(grid, vmin=0.4, vmax=1, cmap="Blues", aspect="auto")
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        colour = "white" if value > 0.75 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set(xticks=range(grid.shape[1]), xticklabels=grid.columns, xlabel="tested on")
    axes.set(yticks=range(grid.shape[0]), yticklabels=grid.index, ylabel="fitted on")


def _histogram(axes: Any, rows: Any) -> None:
    for statement, own in rows.groupby("statement"):
        axes.bar(own["probability"], own["count"], 1 / len(own), alpha=0.6, label=statement)
    axes.set(xlabel="probability", ylabel="statements")


def _tokens(axes: Any, rows: Any) -> None:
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
