"""What a command returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from promptkit.runs import frames

if TYPE_CHECKING:
    from pandas import DataFrame


_PATHS = ("run", "pvps_file", "plot", "plots", "tables", "prompts")


@dataclass(frozen=True)
class Result:
    """The fields are the keys of `--json`. One that a command does not fill is None."""

    labels_used: int
    """With those behind a prompt that a search found. Over several seeds, the largest count."""
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, float] | None = None
    """On the test rows. Over several seeds, the mean."""
    metrics_sd: dict[str, float] | None = None
    n_test: int | None = None
    n_skipped: int | None = None
    """Test rows that the template does not apply to. They are not in `n_test`."""
    chosen: dict[str, Any] | None = None
    estimate: dict[str, Any] | None = None
    """The accuracy to expect, worked out from the labelled rows alone."""
    candidates: list[dict[str, Any]] | None = None
    predictions: Sequence[dict[str, Any]] | None = None
    controls: dict[str, float] | None = None
    advantage: float | None = None
    error: float | None = None
    """Both in labelled rows."""
    details: dict[str, Any] | None = None
    """Facts particular to the command."""
    seed: int | None = None
    seeds: list[dict[str, Any]] | None = None
    """Each seed's own result, when there are several."""
    run: str | None = None
    diagnostics: dict[str, list[dict[str, Any]]] | None = None
    """Of the test rows: `confusion`, `calibration` and the most confident `mistakes`."""

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def to_frame(self, table: str | None = None) -> "DataFrame":
        """One of the result's tables, by default its main one."""
        return frames.frame(self, table)

    def _repr_html_(self) -> str:
        return frames.html(self)


def from_record(results: dict[str, Any], folder: Path) -> Result:
    """From a run's record, with its paths leading to where the `folder` is now."""
    was = Path(results.get("run") or folder)

    def moved(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: moved(own, name) for name, own in value.items()}
        if isinstance(value, list):
            return [moved(own, key) for own in value]
        if key in _PATHS and isinstance(value, str) and Path(value).is_relative_to(was):
            return str(folder / Path(value).relative_to(was))
        return value

    return Result(**moved(results, ""))


def over_seeds(results: Sequence[Result]) -> Result:
    """Mean scores beside the first seed's choices: picking a seed by its score would leak."""
    if len(results) == 1:
        return results[0]
    warnings = [sentence for result in results for sentence in result.warnings]
    scored = Counter(name for result in results for name in result.metrics or ())
    warnings += [
        f"The mean leaves out {name}: only {count} of the {len(results)} seeds have that score."
        for name, count in scored.items()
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


def _summarise(scores: Sequence[dict[str, float] | None], summary: Any) -> dict[str, float] | None:
    present = [score or {} for score in scores]
    shared = [name for name in present[0] if all(name in score for score in present)]
    return {name: summary([score[name] for score in present]) for name in shared} or None
