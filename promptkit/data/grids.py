"""From rows of cells, as in a CSV file or a sheet, to records under the header's names."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from promptkit.data import formats, header
from promptkit.data.formats import Cells, Grid, Records
from promptkit.errors import InputError, listed, require_choice
from promptkit.feedback import warn
from promptkit.lazy import Replay
from promptkit.prompts.example import cell_text, folded

_HEAD = 1100
"""Rows that are enough to find the header."""


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    expected: Collection[str] = ()
    """Column names that mark the header row."""
    headerless: Sequence[str] = ()
    """The columns to assume if there is no header."""
    sheet: str | None = None
    encoding: str | None = None


def delimited_records(path: Path, layout: Layout) -> tuple[Records, bool]:
    """The records, and whether the file has a header."""
    rows = _without_blanks(formats.delimited_cells(path, layout.encoding))
    head = list(islice(rows, _HEAD))
    at = _header_index(path, head, layout)
    if at is not None and len(head[at][1]) == 1 and any(len(cells) > 1 for _, cells in rows):
        # In a file of one column, a comma is part of the text.
        rows = _without_blanks(formats.delimited_cells(path, layout.encoding, split=False))
    return _records(path, rows, at, layout, ragged=False), at is not None


def sheet_records(path: Path, layout: Layout) -> tuple[Records, bool]:
    grid = _choose_sheet(path, layout)
    at = _header_index(path, grid[:_HEAD], layout)
    return _records(path, grid, at, layout, ragged=True), at is not None


def _without_blanks(rows: Iterable[Cells]) -> Iterable[Cells]:
    return Replay(lambda: (row for row in rows if header.filled(row[1])))


def _choose_sheet(path: Path, layout: Layout) -> Grid:
    grids = {
        name: list(_without_blanks(grid)) for name, grid in formats.workbook_grids(path).items()
    }
    if layout.sheet is not None:
        name = next((name for name in grids if folded(name) == folded(layout.sheet)), layout.sheet)
        require_choice(f"sheet of {path}:", name, grids)
        return grids[name]
    used = [name for name in grids if grids[name]]
    known = [name for name in used if header.named_header(grids[name], layout.expected) is not None]
    name = (known or used or list(grids))[0]
    if len(used) > 1:
        warn(f"{path} has the sheets {listed(used)}; '{name}' was read. Choose with --sheet.")
    return grids[name]


def _header_index(path: Path, grid: Grid, layout: Layout) -> int | None:
    if not grid:
        raise InputError(f"{path} is empty.")
    named = header.named_header(grid, layout.expected)
    if named is not None:
        return named
    at = header.first_full_row(grid)
    is_data = header.looks_like_data(grid, at)
    has_id = any(cell_text(cell).isdigit() for cell in grid[0][1])
    if len(layout.headerless) == len(grid[0][1]) and (is_data or has_id):
        return None
    if not is_data:
        return at
    raise InputError(
        f"{path} seems to have no header: row {grid[at][0]} reads like data. Add a row of column "
        "names such as text,label above it or, if it is the header, name one of its columns "
        "with --text-columns or --label-column."
    )


def _records(
    path: Path, rows: Iterable[Cells], at: int | None, layout: Layout, ragged: bool
) -> Records:
    """Unless `ragged`, a cell beyond the header means that a text was split."""
    top = None if at is None else next(islice(rows, at, None))[1]
    names = list(layout.headerless) if top is None else [cell_text(cell) for cell in top]
    given = [folded(name) for name in names if name]
    if len(set(given)) < len(given):
        raise InputError(f"{path}: two columns have one name, in {listed(names)}. Rename one.")
    body = Replay(
        lambda: (r for r in islice(rows, 0 if at is None else at + 1, None) if r[1] != top)
    )
    columns = {index: name for index, name in enumerate(names) if name}
    for number, cells in body:
        if not ragged and header.filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under a header of {len(names)}. "
                "Put quotes around text that holds the separator."
            )
        unnamed = (i for i, cell in enumerate(cells) if i not in columns and cell_text(cell))
        columns |= {index: f"column {index + 1}" for index in unnamed}
    ordered = sorted(columns.items())

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, cells in body:
            yield number, {name: cells[i] if i < len(cells) else None for i, name in ordered}

    return Replay(records)
