"""From rows of cells, as in a CSV file or a sheet, to records under the header's names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from promptkit.data.files import formats, header, workbooks
from promptkit.data.files.formats import Grid, GridRows, Records
from promptkit.errors import InputError, listed, require_choice
from promptkit.feedback import note, warn
from promptkit.lazy import Replay
from promptkit.prompts.example import cell_text, folded
from promptkit.texts import from_csv_cell

_HEAD_ROWS = 1100
"""Rows that are enough to find the header."""
_MARKS_OF_OUTPUT = frozenset(("predicted label", "label source", "to label"))
"""Columns that show that `--output` wrote a file, and so escaped what looks like a formula."""


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    expected: Collection[str] = ()
    """Column names that mark the header row."""
    headerless: Sequence[str] = ()
    """The columns to assume if there is no header."""
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Place:
    """Where a table stands in its file. Rows and columns count from 1."""

    header_row: int | None
    columns: dict[str, int]
    sheet: str | None = None


def is_delimited(path: Path, layout: Layout) -> bool:
    """Whether a .txt file is a table. If not, each of its lines is a text."""
    rows, delimiter = formats.delimited_cells(path, layout.encoding)
    try:
        head: Grid = list(islice(rows, _HEAD_ROWS))
    except InputError:  # Quotes in prose need not close as a table's do.
        lines = islice(formats.text_lines(path, layout.encoding), _HEAD_ROWS)
        head = [(number, line.split(delimiter)) for number, line in lines]
    return bool(head) and header.is_table(head, delimiter, layout.expected)


def sheet_records(path: Path, layout: Layout) -> tuple[Records, Place]:
    sheets = workbooks.read_sheets(path)
    name = _choose_sheet(path, {name: sheet.grid for name, sheet in sheets.items()}, layout)
    if uncalculated := sheets[name].uncalculated:
        warn(
            f"{path}: {len(uncalculated)} formulas have no saved value and were read as blank "
            f"({listed(uncalculated, 5)}). Open the workbook and save it to calculate them."
        )
    return grid_records(path, layout, sheets[name].grid, sheet=name)


def _choose_sheet(path: Path, grids: dict[str, Grid], layout: Layout) -> str:
    if layout.sheet is not None:
        name = next((name for name in grids if folded(name) == folded(layout.sheet)), layout.sheet)
        require_choice(f"sheet of {path}:", name, grids)
        return name
    used = [name for name in grids if grids[name]]
    headers = {n: header.find_named_header(grids[n][:_HEAD_ROWS], layout.expected) for n in used}
    name = ([name for name in used if headers[name] is not None] or used or list(grids))[0]
    if len(used) > 1:
        warn(f"{path} has the sheets {listed(used)}; '{name}' was read. Choose with --sheet.")
    return name


def _header_index(path: Path, grid: Grid, layout: Layout) -> int | None:
    if not grid:
        raise InputError(f"{path} is empty.")
    if (named_row := header.find_named_header(grid, layout.expected)) is not None:
        return named_row
    index = header.first_full_row(grid)
    is_data = header.looks_like_data(grid, index)
    has_id = any(cell_text(cell).isdigit() for cell in grid[0][1])
    if len(layout.headerless) == len(grid[0][1]) and (is_data or has_id):
        return None
    if not is_data:
        return index
    raise InputError(
        f"{path} seems to have no header: row {grid[index][0]} reads like data. Add a row of "
        "column names such as text,label above it or, if it is the header, name one of its "
        "columns with --text-columns or --label-column."
    )


def grid_records(
    path: Path, layout: Layout, rows: GridRows, delimiter: str = "", sheet: str | None = None
) -> tuple[Records, Place]:
    """Records by column name, from a text file with this `delimiter` or else from this `sheet`."""
    head, unit = list(islice(rows, _HEAD_ROWS)), "line" if delimiter else "row"
    header_index = _header_index(path, head, layout)
    header_row, header_cells = (None, None) if header_index is None else head[header_index]
    names = list(layout.headerless if header_cells is None else map(cell_text, header_cells))
    folded_names = [folded(name) for name in names if name]
    if len(set(folded_names)) < len(folded_names):
        raise InputError(f"{path}: two columns have one name, in {listed(names)}. Rename one.")
    start = _first_data_row(path, head, header_index, unit) if header_index else 0
    escaped = bool(delimiter) and not _MARKS_OF_OUTPUT.isdisjoint(folded_names)
    if escaped and header_cells:
        names = list(map(from_csv_cell, names))
        header_cells = [from_csv_cell(str(cell)) for cell in header_cells]

    def body() -> GridRows:
        for number, cells in islice(rows, start, None):
            if delimiter and len(names) == 1:  # In a file of one column, a comma is text.
                cells = [delimiter.join(map(str, cells))]
            yield number, [from_csv_cell(str(cell)) for cell in cells] if escaped else cells

    columns = {index: name for index, name in enumerate(names) if name}
    repeats, footer = [], None
    for number, cells in body():
        footer = number if header.is_footer(cells) else None
        if delimiter and header.count_filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under a header of {len(names)}. "
                "Put double quotes around text that holds the separator."
            )
        if cells == header_cells and number != header_row:
            repeats.append(number)
        unnamed = (i for i, cell in enumerate(cells) if i not in columns and cell_text(cell))
        columns |= {index: f"column {index + 1}" for index in unnamed}
    if repeats:
        warn(
            f"{path}: {len(repeats)} rows repeat the header and were left out "
            f"({unit} {listed(repeats)})."
        )
    if footer:
        warn(f"{path}: 1 row at the end ({unit} {footer}) is a total or a footer and was left out.")
    ordered = sorted(columns.items())

    def records() -> Records:
        for number, cells in body():
            if cells != header_cells and number != footer:
                yield number, {name: cells[i] if i < len(cells) else None for i, name in ordered}

    return Replay(records), Place(header_row, {name: i + 1 for i, name in ordered}, sheet)


def _first_data_row(path: Path, head: Grid, index: int, unit: str) -> int:
    """The header's `index` if the rows above it are a title, or 0 if they are data."""
    where = f"{unit} {listed(number for number, _ in head[:index])}"
    subject = f"{path}: {index} row(s) above the header ({where})"
    if header.has_data_above(head, index):  # Sorting has moved the header down.
        warn(f"{subject} were read as data. If they are a title, remove them.")
        return 0
    widths = [header.count_filled(cells) for _, cells in head[: index + 1]]
    set_apart = head[index][0] > head[index - 1][0] + 1
    plainly_a_title = index <= 3 and (set_apart or max(widths[:-1]) == 1 < widths[-1])
    (note if plainly_a_title else warn)(f"{subject} were taken for a title and left out.")
    return index
