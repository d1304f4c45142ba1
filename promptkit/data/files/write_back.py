"""A copy of the user's own workbook, with cells filled in and columns added."""

from collections.abc import Collection, Iterable
from copy import copy
from itertools import chain, count
from pathlib import Path
from typing import Any

from promptkit.data.files.output import is_long_number, set_cell
from promptkit.data.files.tables import Table
from promptkit.errors import listed
from promptkit.feedback import warn
from promptkit.files import atomic

Changes = Iterable[tuple[int, dict[str, Any]]]
"""For each row, its number in the sheet and its new cells by column."""


def can_write_back(path: Path, table: Table) -> bool:
    in_a_sheet = table.place is not None and table.place.sheet is not None
    return path.suffix.lower() == ".xlsx" and in_a_sheet and table.has_header


def write_back(
    path: Path, table: Table, changes: Changes, added: Collection[str], stale: Collection[str]
) -> None:
    """Save the table's workbook to `path` with the `changes` made.

    The `added` columns take the places of the `stale` ones, and then go after all others.
    """
    import openpyxl

    place = table.place
    assert place and place.sheet and place.header_row
    book = openpyxl.load_workbook(table.source, rich_text=True)
    sheet = book[place.sheet]
    last = _last_column(sheet)
    columns = {n: c for n, c in place.columns.items() if n not in stale or n in added}
    freed = [column for name, column in place.columns.items() if name not in columns]
    for column in freed:
        sheet.cell(place.header_row, column).value = None
    model = sheet.cell(place.header_row, min(place.columns.values()))
    free = chain(freed, count(last + 1))
    for name in added:
        if name not in columns:
            columns[name] = next(free)
            title = set_cell(sheet.cell(place.header_row, columns[name]), name)
            title.font, title.fill = copy(model.font), copy(model.fill)
    merged = {cell: area for area in sheet.merged_cells.ranges for cell in area.cells}
    formulas = []
    for number, cells in changes:
        for column, value in (dict.fromkeys(freed) | {columns[n]: cells[n] for n in cells}).items():
            area = merged.get((number, column))
            if area is not None and area in sheet.merged_cells.ranges:
                sheet.unmerge_cells(area.coord)  # Each row gets an answer of its own.
            cell = sheet.cell(number, column)
            if cell.data_type == "f":
                formulas.append(cell.coordinate)
            else:
                set_cell(cell, value)
    if formulas:
        warn(
            f"{path}: {len(formulas)} cells hold formulas and were not filled ({listed(formulas)})."
        )
    _widen_filters(sheet, place.header_row, max(columns.values()), {*freed})
    # openpyxl writes a number to 16 digits.
    for cell in (cell for own in book.worksheets for cell in _cells(own)):
        if is_long_number(cell.value):
            set_cell(cell, cell.value)
    with atomic(path) as scratch:
        book.save(scratch)


def _widen_filters(sheet: Any, header_row: int, last: int, renamed: set[int]) -> None:
    """Sorting within a filter or an Excel table must move our columns with their rows."""
    from openpyxl.worksheet.cell_range import CellRange
    from openpyxl.worksheet.table import TableColumn

    def widened(ref: str) -> str:
        area = CellRange(ref)
        area.expand(right=max(0, last - area.max_col) if area.min_row == header_row else 0)
        return area.coord

    if sheet.auto_filter.ref and sheet.auto_filter.ref[-1].isdigit():
        sheet.auto_filter.ref = widened(sheet.auto_filter.ref)
    tables = [one for one in sheet.tables.values() if CellRange(one.ref).min_row == header_row]
    if len(tables) != 1 or not tables[0].headerRowCount:
        return
    (table,) = tables
    table.ref = widened(table.ref)
    if table.autoFilter:
        table.autoFilter.ref = widened(table.autoFilter.ref)
    area, own = CellRange(table.ref), table.tableColumns
    for index, column in enumerate(range(area.min_col, area.max_col + 1)):
        if is_new := index == len(own):
            own.append(TableColumn(id=max(one.id for one in own) + 1, name="new"))
        if is_new or column in renamed:
            # Excel calls a workbook damaged unless each column is named as its header cell is.
            title = sheet.cell(header_row, column)
            own[index].name = set_cell(title, str(title.value or f"column {column}")).value


def _cells(sheet: Any) -> list[Any]:
    # iter_rows would make a cell for every blank up to the last one that has a format.
    return list(sheet._cells.values())


def _last_column(sheet: Any) -> int:
    used = (cell.column for cell in _cells(sheet) if cell.value is not None)
    return max(chain(used, (area.max_col for area in sheet.merged_cells.ranges)))
