"""`promptkit report`, `promptkit card` and `compare`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from promptkit import files
from promptkit.errors import InputError, listed, require_choice
from promptkit.feedback import collect_warnings, warn
from promptkit.files import Paths, as_path, as_paths
from promptkit.json_types import JsonObject
from promptkit.report import comparison, model_card, page
from promptkit.report.differences import differences, headline
from promptkit.runs.folder import REPORT_FILE, read_finished, require_free, written_files
from promptkit.runs.record import RunRecord
from promptkit.runs.results import Result, from_record

_TABLES = {"csv": comparison.as_csv, "latex": comparison.as_latex}


def report_runs(
    runs: Paths,
    *,
    output: str | Path | None = None,
    table: str | None = None,
    overwrite: bool = False,
) -> Result:
    """Show finished runs on one HTML page, or compare them in a table.

    Args:
        runs: One run folder or several.
        output: The file to write. By default, a page goes to report.html in the first run's folder.
        table: Give a table over seeds in place of a page, as csv or latex.
        overwrite: Replace `output` if it exists.

    Returns:
        The file that was written in `details["file"]`, and a table's text in `details["text"]`.
        Two runs on the same test rows also get `details["gain"]`, as from `compare`.

    Example:
        >>> report_runs(zero_shot().run, output="page.html").details["file"]
        'page.html'
    """
    paths = list({path.resolve(): path for path in _run_folders(runs)}.values())
    require_choice("table", table or "csv", _TABLES)
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    records = dict(zip(names, map(read_finished, paths), strict=True))
    rows = list(comparison.scores_table(records))
    if table and not rows:
        raise InputError("No run has test scores to put in a table. Run with --test.")
    target = Path(output) if output else None if table else paths[0] / REPORT_FILE
    ledger = files.Ledger(paths[0])
    default_page = ledger.folder / REPORT_FILE
    replaces_last_page = not output and default_page in written_files(ledger, records[names[0]])
    if target:
        require_free(target, paths, overwrite or replaces_last_page)
    results = dict(zip(names, map(_reopened, paths), strict=True))
    with collect_warnings() as warnings:
        paired = list(_all_differences(records, results))
    if table:
        text = _TABLES[table](comparison.with_differences(rows, paired))
    else:
        text = page.render(paths, records, rows, paired, warnings)
    if target:
        files.write_text(target, text)
    if target and target.resolve() == default_page and not replaces_last_page:
        ledger.add([target.resolve()])
    tables = {"comparison": rows, "differences": paired}
    details = {"tables": tables, "file": target and str(output or target)}
    details |= headline(paired) if len({row["b"] for row in paired}) == 1 else {}
    warnings += [
        f"{row['run']} differs from the first run on its task in: {row['differs_in']}."
        for row in rows
        if row["differs_in"]
    ]
    for name, record in records.items():
        warnings += [f"{name}: {warning}" for warning in record["results"]["warnings"]]
    unscored = [name for name, record in records.items() if not record["results"].get("metrics")]
    if rows and unscored:
        warnings.append(
            f"The table leaves out {len(unscored)} of {len(records)} runs, which have no test "
            f"scores: {listed(unscored)}."
        )
    return Result(
        records[names[0]]["labels_used"],
        list(dict.fromkeys(warnings)),
        details={**details, "text": text} if table else details,
        row_results=[{"run": n, **row} for n in names for row in results[n].row_results or ()],
    )


def compare(a: str | Path | Result, b: str | Path | Result) -> Result:
    """Measure how much better one run is than another, on the same test rows.

    Variation between rows and between seeds both count. Runs on different rows are refused.

    Args:
        a: A run folder, or the `Result` of a command or of `evaluate`.
        b: The run whose scores are subtracted.

    Returns:
        In `details["gain"]`, the `mean` of `a` less `b` in their first metric, the `low` and `high`
        ends of its 90% interval, and a two-sided `p_value`. `to_frame()` has every metric.

    Example:
        >>> sorted(compare(zero_shot(calibrate=True), zero_shot().run).details["gain"])
        ['high', 'low', 'mean', 'p_value']
    """
    first, second = (run if isinstance(run, Result) else _reopened(as_path(run)) for run in (a, b))
    with collect_warnings() as warnings:
        paired = list(differences((first.run or "a", [first]), (second.run or "b", [second])))
    details = {**headline(paired), "tables": {"differences": paired}}
    return Result(first.labels_used, warnings, details=details)


def _reopened(path: Path) -> Result:
    return from_record(read_finished(path)["results"], path)


def _all_differences(
    records: Mapping[str, RunRecord], results: Mapping[str, Result]
) -> Iterator[JsonObject]:
    """Runs that cannot be paired get a warning, since the rest of their report still holds."""
    for pair in comparison.pairs(records):
        sides = [(" + ".join(names), [results[name] for name in names]) for names in pair]
        try:
            yield from differences(*sides)
        except InputError as refusal:
            warn(f"There is no paired difference. {refusal}")


def card(
    runs: Paths,
    *,
    output: str | Path | None = None,
    watts: float | None = None,
    overwrite: bool = False,
) -> Result:
    """Write a model card of the first run, with any others as its audits.

    Args:
        runs: One run folder or several.
        output: The file to write, such as README.md. By default the card is only printed.
        watts: The power that the machines drew. By default, a rough guess.
        overwrite: Replace `output` if it exists.

    Returns:
        The card's Markdown in `details["card"]`, and its energy and emissions in
        `details["compute"]`.

    Example:
        >>> "## Compute" in card(zero_shot().run).details["card"]
        True
    """
    paths = _run_folders(runs)
    if watts is not None and not 0 < watts < float("inf"):
        raise InputError("--watts must be above 0.")
    if output:
        require_free(Path(output), paths, overwrite)
    records = list(map(read_finished, paths))
    footprint = model_card.estimate_footprint(records, watts)
    text = model_card.render(records, footprint, paths[0].resolve().name)
    if output:
        files.write_text(Path(output), text)
    return Result(records[0]["labels_used"], details={"card": text, "compute": footprint})


def _run_folders(runs: Paths) -> list[Path]:
    if not (paths := as_paths(runs)):
        raise InputError("Name a run folder.")
    return paths
