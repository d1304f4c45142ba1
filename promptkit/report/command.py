"""`promptkit report`."""

from pathlib import Path

from promptkit import files
from promptkit.errors import InputError, listed, require_choice
from promptkit.files import Paths, as_paths
from promptkit.report import comparison, page
from promptkit.runs.folder import REPORT_FILE, read_finished, require_free, written
from promptkit.runs.results import Result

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

    Example:
        >>> report_runs(zero_shot().run, output="page.html").details["file"]
        'page.html'
    """
    paths = list({path.resolve(): path for path in as_paths(runs)}.values())
    if not paths:
        raise InputError("Name a run folder.")
    require_choice("table", table or "csv", _TABLES)
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    records = dict(zip(names, map(read_finished, paths), strict=True))
    rows = list(comparison.compare(records))
    if table and not rows:
        raise InputError("No run has test scores to put in a table. Run with --test.")
    target = Path(output) if output else None if table else paths[0] / REPORT_FILE
    ledger = files.Ledger(paths[0])
    ours = not output and ledger.folder / REPORT_FILE in written(ledger, records[names[0]])
    if target:
        require_free(target, paths, overwrite or ours)
    if table:
        text = _TABLES[table](rows)
    else:
        text = page.render(
            dict(zip(names, zip(paths, records.values(), strict=True), strict=True)), rows
        )
    if target:
        files.write_text(target, text)
    if target and target.resolve() == ledger.folder / REPORT_FILE and not ours:
        ledger.add([target.resolve()])
    details = {"tables": {"comparison": rows}, "file": target and str(output or target)}
    warnings = [
        f"{row['run']} differs from the first run on its task in: {row['differs_in']}."
        for row in rows
        if row["differs_in"]
    ]
    warnings += [
        f"{name}: {w}" for name, own in records.items() for w in own["results"]["warnings"]
    ]
    unscored = [name for name, own in records.items() if not own["results"].get("metrics")]
    if rows and unscored:
        warnings.append(
            f"The table leaves out {len(unscored)} of {len(records)} runs, which have no test "
            f"scores: {listed(unscored)}."
        )
    return Result(
        records[names[0]]["labels_used"],
        list(dict.fromkeys(warnings)),
        details={**details, "text": text} if table else details,
    )
