"""What a command returns."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from promptkit import files
from promptkit.json_types import JsonObject
from promptkit.runs import frames

if TYPE_CHECKING:
    from pandas import DataFrame


ROWS_FILE, _ROWS_FORMAT = "row_results.json", 1
_PATH_KEYS = ("run", "pvps_file", "prompt_file", "words_file", "plot", "plots", "tables", "file")


@dataclass(frozen=True)
class Result:
    """What a command found. The fields are the keys of `--json`; any that it leaves out are None.

    Args:
        labels_used: How many labels shaped the result, with those behind a prompt that a search
            found. Over several seeds, the largest count.
        warnings: Each warning that the command gave, as a sentence.
        metrics: The scores on the test rows. Over several seeds, their means.
        metrics_sd: Each metric's population standard deviation, when there are several seeds.
        n_test: How many test rows were scored.
        n_skipped: How many more test rows the template does not apply to.
        chosen: What the command used or chose, such as the template and the label words.
        estimate: The accuracy to expect, worked out from the labelled rows alone.
        candidates: The PVPs that a search or `select` ranked, best first.
        predictions: Each row's `id`, predicted `label` and `probabilities`.
        controls: The accuracy of each baseline that a probe is compared with.
        advantage: How many labelled rows the prompt is worth, against a classifier with no prompt.
        error: The uncertainty of `advantage`, also in labelled rows.
        details: Tables, paths and other facts that only this command gives.
        seed: The seed of the choices and predictions. With several seeds, the first.
        seeds: Each seed's result, when there are several.
        run: The run folder.
        diagnostics: The test rows' `confusion`, `calibration` and most confident `mistakes`.
        suspects: The labelled rows that look wrong, likeliest first, each with its `id`, the label
            that was `given`, and the one `suggested`.
        rows: The blank rows that are most worth labelling, each with its `id` and a `reason`.
        agreement: The share of rows on which an export gives the original model's answer.
        n_unanswered: How many of the `n_test` rows the model gave no answer for. They count as
            wrong.
        n_seen: How many more test rows were left out, because the model was trained on them, shows
            them as demonstrations, or has a prompt that was chosen on them.
        row_results: Each test row's `id`, `truth`, `answer` and `probabilities`, for each seed.
            `--json` leaves them out: see `to_frame("row_results")`.

    Example:
        >>> result = zero_shot()
        >>> result.labels_used, result.n_test, list(result.metrics)
        (0, 60, ['accuracy'])
    """

    labels_used: int
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, float] | None = None
    metrics_sd: dict[str, float] | None = None
    n_test: int | None = None
    n_skipped: int | None = None
    chosen: JsonObject | None = None
    estimate: JsonObject | None = None
    candidates: list[JsonObject] | None = None
    predictions: Sequence[JsonObject] | None = None
    controls: dict[str, float] | None = None
    advantage: float | None = None
    error: float | None = None
    details: JsonObject | None = None
    seed: int | None = None
    seeds: list[JsonObject] | None = None
    run: str | None = None
    diagnostics: dict[str, list[JsonObject]] | None = None
    suspects: list[JsonObject] | None = None
    rows: list[JsonObject] | None = None
    agreement: float | None = None
    n_unanswered: int | None = None
    n_seen: int | None = None
    row_results: list[JsonObject] | None = field(default=None, repr=False)

    def to_dict(self) -> JsonObject:
        """Copy the result as plain data.

        Returns:
            What `--json` prints: every field that is not None, but for `row_results`.
        """
        fields = asdict(replace(self, row_results=None))
        return {key: value for key, value in fields.items() if value is not None}

    def to_frame(self, table: str | None = None) -> "DataFrame":
        """Give one of the result's tables to pandas.

        Args:
            table: A name such as metrics, mistakes or row_results; a wrong one lists them all. By
                default, the main table: the predictions, the candidates or an audit's groups.

        Returns:
            The table as a DataFrame.
        """
        return frames.frame(self, table)

    def _repr_html_(self) -> str:
        return frames.html(self)


def write_rows(results: Sequence[Result], folder: Path) -> None:
    """Save every seed's `row_results` in the run's folder, if there are any."""
    if rows := [{"seed": r.seed, **row} for r in results for row in r.row_results or ()]:
        content = {"format_version": _ROWS_FORMAT, "rows": rows}
        files.write_text(folder / ROWS_FILE, json.dumps(content, default=str) + "\n")


def read_rows(folder: Path) -> list[JsonObject] | None:
    """The run's `row_results`, or None if it saved none or their file is damaged."""
    with suppress(files.Damaged):
        return files.read_versioned(folder / ROWS_FILE, _ROWS_FORMAT)["rows"]
    return None


def from_record(results: JsonObject, folder: Path) -> Result:
    """The result in a run's record, with its paths leading to where the `folder` is now."""
    old_folder = Path(results.get("run") or folder)

    def moved(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: moved(child, name) for name, child in value.items()}
        if isinstance(value, list):
            return [moved(child, key) for child in value]
        if key in _PATH_KEYS and isinstance(value, str) and Path(value).is_relative_to(old_folder):
            return str(folder / Path(value).relative_to(old_folder))
        return value

    return Result(**moved(results, ""), row_results=read_rows(folder))


def over_seeds(results: Sequence[Result]) -> Result:
    """Mean scores beside the first seed's choices: picking a seed by its score would leak."""
    if len(results) == 1:
        return results[0]
    warnings = [sentence for result in results for sentence in result.warnings]
    seed_counts = Counter(name for result in results for name in result.metrics or ())
    warnings += [
        f"The mean leaves out {name}: only {count} of the {len(results)} seeds have that score."
        for name, count in seed_counts.items()
        if count < len(results)
    ]
    return replace(
        results[0],
        labels_used=max(result.labels_used for result in results),
        metrics=_summarise([result.metrics for result in results], fmean),
        metrics_sd=_summarise([result.metrics for result in results], pstdev),
        controls=_summarise([result.controls for result in results], fmean),
        warnings=list(dict.fromkeys(warnings)),
        seeds=[replace(result, predictions=None, diagnostics=None).to_dict() for result in results],
    )


def _summarise(
    seed_scores: Sequence[dict[str, float] | None], statistic: Callable[[list[float]], float]
) -> dict[str, float] | None:
    """The `statistic` over the seeds, for each score that every seed has."""
    seeds = [scores or {} for scores in seed_scores]
    shared = [name for name in seeds[0] if all(name in scores for scores in seeds)]
    return {name: statistic([scores[name] for scores in seeds]) for name in shared} or None
