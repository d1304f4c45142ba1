"""`promptkit card`."""

from pathlib import Path

from promptkit import files
from promptkit.errors import InputError
from promptkit.files import Paths, as_paths
from promptkit.report import card as cards
from promptkit.runs.folder import read_finished, require_free
from promptkit.runs.results import Result


def card(
    runs: Paths,
    *,
    output: str | Path | None = None,
    country: str | None = None,
    watts: float | None = None,
    overwrite: bool = False,
) -> Result:
    """A model card of the first run, with the others as its audits, in `details["card"]`."""
    paths = as_paths(runs)
    if not paths:
        raise InputError("Name a run folder.")
    if watts is not None and not 0 < watts < float("inf"):
        raise InputError("--watts must be above 0.")
    if output:
        require_free(Path(output), paths, overwrite)
    records = list(map(read_finished, paths))
    cost = cards.compute(records, country, watts)
    text = cards.render(records, cost, paths[0].resolve().name)
    if output:
        files.write_text(Path(output), text)
    return Result(records[0]["labels_used"], details={"card": text, "compute": cost})
