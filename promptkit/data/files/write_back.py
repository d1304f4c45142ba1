"""A copy of the user's workbook, with cells filled in and columns added.

openpyxl would drop what it has no model of, such as shapes, macros and formulas' values. So the
sheet's XML is edited, and the workbook's other parts are copied.
"""

from collections.abc import Collection, Iterable
from itertools import chain, count
from pathlib import Path
from zipfile import ZipFile

from openpyxl.utils import absolute_coordinate, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from promptkit.data.files.sheet_cells import SheetCells
from promptkit.data.files.tables import Row, Table
from promptkit.data.files.workbook_parts import Element, WorkbookParts, new_child
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.files import atomic

Changes = Iterable[tuple[int, Row]]
"""For each row, its number in the sheet and its new cells by column."""


def require_room_for_macros(path: Path, table: Table) -> None:
    if path.suffix.lower() == ".xlsx":
        with ZipFile(table.source) as archive:
            if WorkbookParts(archive).has_macros():
                raise InputError(
                    f"{table.source} has macros, which an .xlsx file cannot hold. "
                    f"Write {path.with_suffix('.xlsm')} instead."
                )


def write_back(
    path: Path, table: Table, changes: Changes, added: Collection[str], stale: Collection[str]
) -> None:
    """Save the table's workbook to `path` with the `changes` made.

    The `added` columns take the places of the `stale` ones, and then go after all others.
    """
    place = table.place
    assert place and place.sheet and place.header_row
    with ZipFile(table.source) as archive:
        parts = WorkbookParts(archive)
        tab, part = parts.find_sheet(place.sheet)
        sheet, header_row = SheetCells(parts, part), place.header_row
        columns = {n: c for n, c in place.columns.items() if n not in stale or n in added}
        freed = [column for name, column in place.columns.items() if name not in columns]
        free = chain(freed, count(sheet.last_column() + 1))
        new = {name: next(free) for name in added if name not in columns}
        columns |= new
        style = sheet.style(header_row, min(place.columns.values()))
        for column, name in (dict.fromkeys(freed) | {new[name]: name for name in new}).items():
            sheet.write(header_row, column, name, style)
        formulas = []
        for row, cells in changes:
            values = dict.fromkeys(freed) | {columns[name]: cells[name] for name in cells}
            for column, value in values.items():
                if not sheet.has_formula(row, column):
                    sheet.write(row, column, value)
                elif value is not None:
                    formulas.append(f"{get_column_letter(column)}{row}")
        if formulas:
            warn(
                f"{path}: {len(formulas)} cells keep their formulas and were not filled "
                f"({listed(formulas)})."
            )
        names = {column: name for name, column in columns.items()}
        tables = list(map(parts.open, parts.related(part, "table").values()))
        _widen_table(sheet, tables, header_row, names, freed)
        _widen_filter(parts, sheet, tab, header_row, max(names))
        sheet.record_size()
        parts.recalculate_on_opening()
        with atomic(path) as scratch:
            parts.save(scratch, path.suffix.lower())


def _widened(ref: str, last_column: int) -> CellRange:
    area = CellRange(ref)
    area.expand(right=max(0, last_column - area.max_col))
    return area


def _widen_filter(
    parts: WorkbookParts, sheet: SheetCells, tab: int, header_row: int, last_column: int
) -> None:
    """Extend the filter over the added columns, so that sorting moves them with their rows."""
    for element in sheet.root.iterfind("{*}autoFilter"):
        ref = element.get("ref", "")
        if ref[-1:].isdigit() and ref[0].isalpha() and CellRange(ref).min_row == header_row:
            element.set("ref", area := _widened(ref, last_column).coord)
            # LibreOffice takes the filter's range from this hidden name.
            hidden = f"{{*}}definedName[@name='_xlnm._FilterDatabase'][@localSheetId='{tab}']"
            for name in parts.workbook.iterfind(f"{{*}}definedNames/{hidden}"):
                name.text = f"{name.text.rpartition('!')[0]}!{absolute_coordinate(area)}"


def _widen_table(
    sheet: SheetCells,
    tables: list[Element],
    header_row: int,
    names: dict[int, str],
    renamed: Collection[int],
) -> None:
    """Extend an Excel table over the added columns, so that sorting moves them with their rows."""
    areas = {table: CellRange(table.get("ref")) for table in tables}
    headed = [table for table in tables if table.get("headerRowCount") != "0"]
    if not (candidates := [table for table in headed if areas[table].min_row == header_row]):
        return
    table = min(candidates, key=lambda table: areas[table].min_col)
    old_area = areas.pop(table)
    area = _widened(old_area.coord, max(names))
    # Excel allows no table over another or over merged cells, and none that outgrows its query.
    is_blocked = not all(map(area.isdisjoint, [*areas.values(), *sheet.merged_areas()]))
    new_columns = range(old_area.max_col + 1, area.max_col + 1)
    is_blocked |= any(sheet.has_formula(header_row, column) for column in new_columns)
    if is_blocked or table.get("tableType", "worksheet") != "worksheet":
        area = old_area
    for element in (table, *table.iterfind("{*}autoFilter")):
        element.set("ref", _widened(element.get("ref"), area.max_col).coord)
    entries = table.find("{*}tableColumns")
    for index, column in enumerate(range(area.min_col, area.max_col + 1)):
        if is_new := index == len(entries):
            new_child(entries, "tableColumn", id=str(max(int(e.get("id")) for e in entries) + 1))
        if is_new or column in renamed:
            # Excel calls a workbook damaged unless each column is named as its header cell is.
            name = names.get(column, f"column {column}")
            sheet.write(header_row, column, name)
            entries[index].set("name", name.replace("\n", "_x000a_"))
    entries.set("count", str(len(entries)))
