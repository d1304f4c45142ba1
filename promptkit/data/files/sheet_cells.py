"""Setting cells in a worksheet's XML, and leaving all else in it as it is."""

from copy import deepcopy

from lxml.etree import _Element as Element
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from promptkit.data.files.formats import Cell
from promptkit.data.files.output import excel_value, looks_numeric
from promptkit.data.files.workbook_parts import WorkbookParts, new_child

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class SheetCells:
    """The cells of one worksheet. Rows and columns count from 1."""

    def __init__(self, parts: WorkbookParts, part: str) -> None:
        self._parts, self.root = parts, parts.open(part)
        self._rows: dict[int, Element] = {}
        self._cells: dict[int, dict[int, Element]] = {}
        number = 0
        for row in self.root.iterfind("{*}sheetData/{*}row"):
            # A row or cell with no address follows the one before it.
            number, column = int(float(row.get("r", number + 1))), 0
            self._rows[number], self._cells[number] = row, {}
            for cell in row.iterfind("{*}c"):
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                cell.set("r", f"{get_column_letter(column)}{number}")
                self._cells[number][column] = cell
        self._merges = {CellRange(tag.get("ref")).coord: tag for tag in self._all("mergeCell")}
        self._merged = {
            (row, column): area
            for area in map(CellRange, self._merges)
            for row in range(area.min_row, min(area.max_row, number) + 1)
            for column in range(area.min_col, area.max_col + 1)
        }
        arrays = (f.get("ref") for f in self._all("f") if f.get("t") == "array" and f.get("ref"))
        self._arrays = list(map(CellRange, arrays))
        self._column_formats = self._all("col")

    def last_column(self) -> int:
        """The last column that holds a value, a formula or part of a merged cell."""
        used = (n for cells in self._cells.values() for n, cell in cells.items() if len(cell))
        return max([*used, *(area.max_col for area in self.merged_areas())])

    def merged_areas(self) -> list[CellRange]:
        return list(map(CellRange, self._merges))

    def has_formula(self, row: int, column: int) -> bool:
        cell = self._cells[row].get(column)
        return (cell is not None and cell.find("{*}f") is not None) or any(
            area.min_row <= row <= area.max_row and area.min_col <= column <= area.max_col
            for area in self._arrays
        )

    def style(self, row: int, column: int) -> str:
        """The number of the cell's style. A cell that is not stored takes its row's or column's."""
        if (cell := self._cells[row].get(column)) is not None:
            return cell.get("s", "0")
        if self._rows[row].get("customFormat") in ("1", "true"):
            return self._rows[row].get("s", "0")
        for span in self._column_formats:
            if int(span.get("min")) <= column <= int(span.get("max")):
                return span.get("style", "0")
        return "0"

    def write(self, row: int, column: int, value: Cell, style: str | None = None) -> None:
        """Set a cell to a number, a truth value or text, or empty it. Text is never a formula."""
        is_blank = value is None or value == ""
        if is_blank and column not in self._cells[row]:
            return
        self._unmerge(row, column)
        style, cell = style or self.style(row, column), self._emptied(row, column)
        value = excel_value(value)
        if isinstance(value, int | float):
            cell.set("t", "b" if isinstance(value, bool) else "n")
            new_child(cell, "v").text = str(value + 0)  # True is written as 1.
        elif not is_blank:
            cell.set("t", "inlineStr")
            text = new_child(new_child(cell, "is"), "t")
            text.text = str(value)
            text.set(_XML_SPACE, "preserve")
            style = self._parts.text_style(style) if looks_numeric(value) else style
        if style != "0":
            cell.set("s", style)

    def record_size(self) -> None:
        """Update the size that the sheet records, since some readers trust it."""
        corner = f"{get_column_letter(self.last_column())}{max(self._rows)}"
        for dimension in self._all("dimension"):
            dimension.set("ref", f"A1:{corner}")

    def _all(self, kind: str) -> list[Element]:
        return list(self.root.iter(self.root.tag.removesuffix("worksheet") + kind))

    def _emptied(self, row: int, column: int) -> Element:
        cells, address = self._cells[row], f"{get_column_letter(column)}{row}"
        if column in cells:
            cells[column].clear()
            cells[column].set("r", address)
            return cells[column]
        self._rows[row].attrib.pop("spans", None)
        cell = new_child(self._rows[row], "c", r=address)
        # Excel calls a workbook damaged unless each row's cells are in order.
        self._rows[row].insert(sum(other < column for other in cells), cell)
        return cells.setdefault(column, cell)

    def _unmerge(self, row: int, column: int) -> None:
        """Split a merged cell, so that one row can be set while the others keep its value."""
        area = self._merged.get((row, column))
        if area is None or (merge := self._merges.pop(area.coord, None)) is None:
            return
        merges = merge.getparent()
        merges.remove(merge)
        merges.set("count", str(len(merges)))
        if not len(merges):
            self.root.remove(merges)
        top = self._cells.get(area.min_row, {}).get(area.min_col)
        for below in range(area.min_row + 1, area.max_row + 1):
            if top is not None and below in self._rows:
                cell = self._emptied(below, area.min_col)
                cell.attrib.update({key: top.get(key) for key in ("s", "t") if top.get(key)})
                cell.extend(deepcopy(child) for child in top if not child.tag.endswith("}f"))
