"""The sheets of an Excel workbook as numbered rows of cells."""

import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import iterparse

from promptkit.data.files.formats import Grid
from promptkit.errors import InputError
from promptkit.prompts.example import cell_text
from promptkit.texts import require_small

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

SUFFIXES = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Sheet:
    grid: Grid
    """The rows that hold something. A cell merged down a column is repeated in each."""
    uncalculated: list[str]
    """Cells such as B7 whose formula was saved without its value."""


def read_sheets(path: Path) -> dict[str, Sheet]:
    """The workbook's sheets by name, with the hidden ones last."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_small(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings():
            # openpyxl warns of what it would drop on saving, but this book is never saved.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            return {sheet.title: _read(sheet) for sheet in sheets}
    except InputError:
        raise
    except Exception as error:  # A damaged archive fails in zipfile, the XML parser or openpyxl.
        raise InputError(f"{path} is not a readable Excel workbook: {error}.") from error


def _read(sheet: "ReadOnlyWorksheet") -> Sheet:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows.
    numbered = enumerate(sheet.iter_rows(values_only=True), 1)
    rows = {number: list(cells) for number, cells in numbered if any(map(cell_text, cells))}
    merged, uncalculated = _merged_and_uncalculated(sheet)
    last = max(rows, default=0)
    for column, top, _, bottom in map(range_boundaries, merged):
        if len(rows.get(top, ())) >= column:
            for cells in filter(None, map(rows.get, range(top + 1, min(bottom, last) + 1))):
                cells += [None] * (column - len(cells))
                cells[column - 1] = rows[top][column - 1]
    return Sheet(list(rows.items()), uncalculated)


def _merged_and_uncalculated(sheet: "ReadOnlyWorksheet") -> tuple[list[str], list[str]]:
    """Merged ranges and formulas with no value, from the XML: openpyxl's stream gives neither."""
    merged, uncalculated = [], []
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            kind = element.tag.rpartition("}")[2]
            if kind == "mergeCell":
                merged.append(element.attrib["ref"])
            elif kind == "row":
                uncalculated += [
                    cell.get("r", "?")
                    for cell in element
                    if len(cell) and cell[0].tag.endswith("}f")
                    if cell.get("t") != "str" and not cell.findtext("{*}v")
                ]
                element.clear()
    return merged, uncalculated
