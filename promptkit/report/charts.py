"""The plots that a page draws from a result's rows, each as a PNG."""

from collections.abc import Mapping, Sequence
from io import BytesIO

from promptkit.json_types import JsonObject
from promptkit.report.figures import figure

_WIDTH, _HEIGHT = 4.6, 3.4
_LONGEST_NAME = 45


def calibration(bins: Sequence[JsonObject]) -> bytes:
    total = sum(row["rows"] for row in bins)
    error = sum(row["rows"] * abs(row["confidence"] - row["accuracy"]) for row in bins) / total
    confidences, accuracies = ([row[key] for row in bins] for key in ("confidence", "accuracy"))
    with figure(png := BytesIO(), _WIDTH, _HEIGHT) as canvas:
        axes = canvas.subplots()
        axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="perfect")
        sizes = [15 + 500 * row["rows"] / total for row in bins]
        axes.scatter(confidences, accuracies, sizes, label="rows, by area", clip_on=False)
        axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.set_title(f"Expected calibration error {error:.3f}")
        axes.legend(loc="upper left", markerscale=0.5)
    return png.getvalue()


def stages(rows: Sequence[JsonObject], metric: str) -> bytes:
    def scores(models: Sequence[JsonObject]) -> list[float]:
        return [model["metrics"][metric] for model in models if metric in (model["metrics"] or {})]

    with figure(png := BytesIO(), max(_WIDTH, 1.2 * len(rows)), _HEIGHT) as canvas:
        axes = canvas.subplots()
        for x, stage in enumerate(rows):
            member_scores = scores(stage.get("members", []))
            axes.plot([x] * len(member_scores), member_scores, "x", color="0.5")
            for score in scores([stage]):
                axes.plot(x, score, "o", color="C0", markersize=9)
        axes.set(xticks=range(len(rows)), xticklabels=[row["stage"] for row in rows], ylabel=metric)
        axes.set(xlim=(-0.5, len(rows) - 0.5), title="Each stage (dots) and member (crosses)")
    return png.getvalue()


def layers(rows: Sequence[JsonObject], chosen_layer: int, controls: Mapping[str, float]) -> bytes:
    numbers, accuracies = ([row[key] for row in rows] for key in ("layer", "accuracy"))
    with figure(png := BytesIO(), _WIDTH, _HEIGHT + 1) as canvas:
        axes = canvas.subplots()
        axes.plot(numbers, accuracies, marker=".", label="probe")
        for number, (name, accuracy) in enumerate(controls.items(), 1):
            label = f"{name.replace('_', ' ')} {accuracy:.2f}"  # Equal lines hide each other.
            axes.axhline(accuracy, color=f"C{number}", linestyle=":", label=label)
        axes.axvline(chosen_layer, color="0.8", zorder=0, linewidth=6, label="layer chosen")
        axes.set(xlabel="layer", ylabel="test accuracy")
        axes.locator_params(axis="x", integer=True)
        canvas.legend(loc="outside lower center", ncols=2)
    return png.getvalue()


def interval_columns(row: JsonObject) -> list[tuple[str, str, str]]:
    """The key of each value that has an interval, with the keys of its low and high ends."""
    keys = list(row)
    triples = zip(keys, keys[1:], keys[2:], strict=False)
    return [(key, low, high) for key, low, high in triples if low.rpartition("_")[2] == "low"]


def intervals(rows: Sequence[JsonObject], keys: tuple[str, str, str]) -> bytes:
    with figure(png := BytesIO(), _WIDTH, 1.1 + 0.24 * len(rows)) as canvas:
        axes = canvas.subplots()
        for y, row in enumerate(rows):
            value, low, high = (row[key] for key in keys)
            if None not in (value, low, high):
                axes.plot([low, high], [y, y], color="C0")
            if value is not None:
                axes.plot(value, y, "o", color="C0")
        names = [", ".join(cell for cell in row.values() if isinstance(cell, str)) for row in rows]
        axes.set(yticks=range(len(rows)), yticklabels=[name[:_LONGEST_NAME] for name in names])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{keys[0].replace('_', ' ')}, 95% interval")
        axes.locator_params(axis="x", nbins=4)  # Long names leave little room for the numbers.
        if keys[0] == "stereotype_score":
            axes.axvline(50, color="0.6", linestyle="--")
            axes.set_title("50 is ideal")
    return png.getvalue()
