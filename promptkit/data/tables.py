"""Any supported file to one table whose rows remember where they came from."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptkit.data import formats, header
from promptkit.data.formats import Grid, Records
from promptkit.errors import InputError, listed, require_choice
from promptkit.feedback import warn
from promptkit.prompts.example import cell_text, folded

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")
MAX_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Table:
    source: str
    columns: tuple[str, ...]
    rows: list[dict[str, Any]]
    numbers: list[int]
    unit: str = "line"
    has_header: bool = True

    @classmethod
    def from_records(cls, source: str, records: Records, unit: str = "row") -> "Table":
        names: dict[str, str] = {}
        rows, numbers = [], []
        for number, record in records:
            row = {
                # pandas marks a blank cell with NaN, the one value unequal to itself.
                names.setdefault(folded(key), key.strip()): None if value != value else value
                for key, value in record.items()
            }
            if len(row) < len(record):
                raise InputError(f"{source}: two columns have one name, in {listed(record)}.")
            if header.filled(list(row.values())):
                rows.append(row)
                numbers.append(number)
        if not rows:
            raise InputError(f"{source} has no rows of data.")
        columns = tuple(names.values())
        whole = [{column: row.get(column) for column in columns} for row in rows]
        return cls(source, columns, whole, numbers, unit)

    def where(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"

    def find(self, name: str) -> str | None:
        return next((column for column in self.columns if folded(column) == folded(name)), None)

    def values(self, column: str) -> list[str]:
        return [cell_text(row[column]) for row in self.rows]

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.rows, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    expected: Collection[str] = ()
    """Column names that mark the header row."""
    headerless: Sequence[str] = ()
    """The columns to assume if there is no header."""
    sheet: str | None = None
    encoding: str | None = None


def read_table(path: Path, layout: Layout | None = None) -> Table:
    layout, suffix = layout or Layout(), path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a format that can be read. Use {listed(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**9} GB. Split it into smaller files.")
    if suffix == ".parquet":
        return Table.from_records(str(path), formats.parquet_records(path))
    if suffix in (".xlsx", ".xlsm"):
        grid = _choose_sheet(path, layout)
        return _from_grid(path, grid, _header_index(path, grid, layout), layout, "row")
    text = formats.read_text(path, layout.encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return Table.from_records(str(path), *formats.json_records(path, text))
    grid = _without_blanks(formats.delimited_grid(path, text))
    at = _header_index(path, grid, layout)
    if at is not None and len(grid[at][1]) == 1 and any(len(cells) > 1 for _, cells in grid):
        # In a file of one column, a comma is part of the text.
        grid = _without_blanks(formats.split_cells(path, text, "\x1f"))
    return _from_grid(path, grid, at, layout, "line")


def _without_blanks(grid: Grid) -> Grid:
    return [(number, cells) for number, cells in grid if header.filled(cells)]


def _choose_sheet(path: Path, layout: Layout) -> Grid:
    grids = {name: _without_blanks(grid) for name, grid in formats.workbook_grids(path).items()}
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


def _from_grid(path: Path, grid: Grid, at: int | None, layout: Layout, unit: str) -> Table:
    names = list(layout.headerless) if at is None else [cell_text(cell) for cell in grid[at][1]]
    body = grid if at is None else [row for row in grid[at + 1 :] if row[1] != grid[at][1]]
    for number, cells in body:
        if unit == "line" and header.filled(cells[len(names) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under a header of {len(names)}. "
                "Put quotes around text that holds the separator."
            )
    given = [folded(name) for name in names if name]
    if len(set(given)) < len(given):
        raise InputError(f"{path}: two columns have one name, in {listed(names)}. Rename one.")
    used = {index for _, cells in body for index, cell in enumerate(cells) if cell_text(cell)}
    columns = {index: name for index, name in enumerate(names) if name}
    columns |= {index: f"column {index + 1}" for index in used - set(columns)}
    records = [
        (number, {columns[i]: cells[i] if i < len(cells) else None for i in sorted(columns)})
        for number, cells in body
    ]
    table = Table.from_records(str(path), records, unit)
    return Table(table.source, table.columns, table.rows, table.numbers, unit, at is not None)
