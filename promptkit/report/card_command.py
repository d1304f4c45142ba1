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
    """Write a model card of the first run, with any others as its audits.

    Args:
        runs: One run folder or several.
        output: The file to write, such as README.md. By default the card is only printed.
        country: A code such as FRA, for the carbon in its electricity. By default, the world's
            mean.
        watts: The power that the machines drew. By default, a rough guess.
        overwrite: Replace `output` if it exists.

    Returns:
        The card's Markdown in `details["card"]`, and its energy and emissions in
        `details["compute"]`.

    Example:
        >>> "## Compute" in card(zero_shot().run).details["card"]
        True
    """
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
