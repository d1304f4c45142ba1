"""The plots that a page draws from a result's rows, each as a PNG."""

from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import Any

from promptkit.report.figures import figure

Rows = Sequence[Mapping[str, Any]]
_LONGEST_NAME = 45


def calibration(bins: Rows) -> bytes:
    total = sum(row["rows"] for row in bins)
    error = sum(row["rows"] * abs(row["confidence"] - row["accuracy"]) for row in bins) / total

    def draw(axes: Any) -> None:
        said, right = _column(bins, "confidence"), _column(bins, "accuracy")
        axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="perfect")
        sizes = [15 + 500 * row["rows"] / total for row in bins]
        axes.scatter(said, right, sizes, label="rows, by area", clip_on=False)
        axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.set_title(f"Expected calibration error {error:.3f}")
        axes.legend(loc="upper left", markerscale=0.5)

    return _png(draw)


def stages(rows: Rows, metric: str) -> bytes:
    def draw(axes: Any) -> None:
        for place, stage in enumerate(rows):
            members = [m["metrics"][metric] for m in stage.get("members", []) if _has(m, metric)]
            axes.plot([place] * len(members), members, "x", color="0.5")
            if _has(stage, metric):
                axes.plot(place, stage["metrics"][metric], "o", color="C0", markersize=9)
        axes.set(xticks=range(len(rows)), xticklabels=_column(rows, "stage"), ylabel=metric)
        axes.set(xlim=(-0.5, len(rows) - 0.5), title="Each stage (dots) and member (crosses)")

    return _png(draw, width=max(4.6, 1.2 * len(rows)))


def layers(rows: Rows, chosen: int, controls: Mapping[str, float]) -> bytes:
    def draw(axes: Any) -> None:
        axes.plot(_column(rows, "layer"), _column(rows, "accuracy"), marker=".", label="probe")
        for number, (name, accuracy) in enumerate(controls.items(), 1):
            label = f"{name.replace('_', ' ')} {accuracy:.2f}"  # Equal ones hide each other.
            axes.axhline(accuracy, color=f"C{number}", linestyle=":", label=label)
        axes.axvline(chosen, color="0.8", zorder=0, linewidth=6, label="layer chosen")
        axes.set(xlabel="layer", ylabel="test accuracy")
        axes.locator_params(axis="x", integer=True)
        axes.figure.legend(loc="outside right center")

    return _png(draw, width=7.5)


def interval_columns(row: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each figure's key, with the keys of the two ends that follow it."""
    keys = list(row)
    triples = zip(keys, keys[1:], keys[2:], strict=False)
    return [own for own in triples if own[1].rpartition("_")[2] == "low"]


def intervals(rows: Rows, keys: tuple[str, str, str]) -> bytes:
    def draw(axes: Any) -> None:
        for place, row in enumerate(rows):
            value, low, high = (row[key] for key in keys)
            if None not in (value, low, high):
                axes.plot([low, high], [place, place], color="C0")
            if value is not None:
                axes.plot(value, place, "o", color="C0")
        names = [", ".join(v for v in row.values() if isinstance(v, str)) for row in rows]
        axes.set(yticks=range(len(rows)), yticklabels=[name[:_LONGEST_NAME] for name in names])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{keys[0].replace('_', ' ')}, 95% interval")
        if keys[0] == "stereotype_score":
            axes.axvline(50, color="0.6", linestyle="--")
            axes.set_title("50 is ideal")

    return _png(draw, height=1.1 + 0.24 * len(rows))


def _has(row: Mapping[str, Any], metric: str) -> bool:
    return metric in (row["metrics"] or {})


def _column(rows: Rows, key: str) -> list[Any]:
    return [row[key] for row in rows]


def _png(draw: Callable[[Any], None], width: float = 4.6, height: float = 3.4) -> bytes:
    image = BytesIO()
    with figure(image, width, height) as drawn:
        draw(drawn.subplots())
    return image.getvalue()
