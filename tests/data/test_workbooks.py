"""A filled workbook differs from the user's only in the cells that were written."""

import re
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from promptkit import InputError, Task
from promptkit.data.files.tables import read_table
from promptkit.methods.shared import sheets
from tests.data.test_sheets import GIVEN, TEXTS, fill, labels_read, rows_of, save

TASK = Task("t", ("text",), ("bad", "good"))
SHEET = "xl/worksheets/sheet1.xml"
EXTENSIONS = (
    '<extLst><ext xmlns:x14="http://schemas.microsoft.com/office/spreadsheetml/2009/9/main" '
    'uri="{05C60535-1F16-4fd2-B633-F4F36F0B64E0}"><x14:sparklineGroups/></ext></extLst>'
)
MACROS = (
    '<Relationship Id="macros" Target="vbaProject.bin" '
    'Type="http://schemas.microsoft.com/office/2006/relationships/vbaProject"/>'
)


pytestmark = pytest.mark.filterwarnings("ignore:.*Choose with --sheet")


def parts_of(name):
    with ZipFile(name) as archive:
        return {part: archive.read(part) for part in archive.namelist()}


def change(name, part, pattern, replacement):
    parts = parts_of(name)
    content, count = re.subn(pattern, replacement, parts.get(part, b"").decode())
    assert count
    with ZipFile(name, "w") as archive:
        for key, value in (parts | {part: content}).items():
            archive.writestr(key, value)


def workbook(labels=GIVEN):
    book = openpyxl.Workbook()
    for cells in [("text", "label"), *zip(TEXTS, labels, strict=True)]:
        book.active.append(cells)
    return book


def check(output, source):
    sheets.check_output(Path(output), [source], TASK, [read_table(Path(source))])


@pytest.mark.parametrize("suffix", ["xlsx", "xlsm"])
def test_formulas_values_shapes_and_macros_survive_two_fillings(suffix):
    source, filled, again = (f"{name}.{suffix}" for name in ("rows", "filled", "again"))
    book = workbook()
    for number, text in enumerate(TEXTS, 2):
        book.active.cell(number, 1, f'=TRIM("{text}")')
    book.create_sheet("Notes")["A1"] = "Mine"
    book.save(source)
    change(source, SHEET, r'><f>(TRIM\("(.*?)"\))</f>.*?</c>', r' t="str"><f>\1</f><v>\2</v></c>')
    change(source, SHEET, "</worksheet>", f"{EXTENSIONS}</worksheet>")
    change(source, "xl/drawings/drawing1.xml", "^", "<wsDr>A text box</wsDr>")
    if suffix == "xlsm":
        change(source, "xl/vbaProject.bin", "^", "Sub Mine()")
        change(source, "xl/_rels/workbook.xml.rels", "(?=</Relationships>)", MACROS)
        with pytest.raises(InputError, match="has macros.*Write filled.xlsm"):
            check("filled.xlsx", source)
    for old, new in [(source, filled), (filled, again)]:
        check(new, old)
        fill(old, new, TASK, "good")
    before, after = parts_of(source), parts_of(again)
    changed = {part for part in before | after if before.get(part) != after.get(part)}
    assert changed == ({SHEET, "[Content_Types].xml"} if suffix == "xlsm" else {SHEET})
    assert (b"macroEnabled" in after["[Content_Types].xml"]) == (suffix == "xlsm")
    assert EXTENSIONS in after[SHEET].decode() and after == parts_of(filled)
    assert [row["text"] for row in rows_of(again)] == TEXTS and labels_read(again)[0] == GIVEN
    assert after[SHEET].count(b"<f>TRIM(") == len(TEXTS)
    change(again, SHEET, "<t ([^>]*)>predicted</t>", r"<t \1>given</t>")
    with pytest.raises(InputError, match="holds a correction"):
        check(again, source)


def test_only_a_workbook_is_copied_to_xlsm():
    save("rows.csv")
    with pytest.raises(InputError, match="xlsm for a copy of a workbook"):
        check("filled.xlsm", "rows.csv")


def test_new_cells_are_in_order_and_in_their_columns_format():
    book = workbook()
    sheet = book.active
    sheet.column_dimensions["B"].font = sheet["A1"].font = Font(bold=True)
    for number in range(1, 10):
        sheet.cell(number, 3, "note" if number == 1 else f"=COUNTA(B{number})")
    sheet.auto_filter.ref = "A1:C9"
    book.save("rows.xlsx")
    change(
        "rows.xlsx", SHEET, r'<c r="B[6-9]"[^>]*?(/>|></c>)|(?<=<row) r="\d"|(?<=<c) r="A\d"', ""
    )
    change("rows.xlsx", "xl/workbook.xml", "<calcPr[^>]*>", "")
    with pytest.warns(match="no saved value"):
        fill("rows.xlsx", "filled.xlsx", TASK, "good")
    parts = parts_of("filled.xlsx")
    columns = re.findall(r' r="([A-Z])9"', parts[SHEET].decode())
    assert columns == sorted(columns) and columns[:4] == ["A", "B", "C", "D"]
    assert b'</definedNames><calcPr fullCalcOnLoad="1"/>' in parts["xl/workbook.xml"]
    assert b"$A$1:$J$9" in parts["xl/workbook.xml"] and b'ref="A1:J9"' in parts[SHEET]
    sheet = openpyxl.load_workbook("filled.xlsx").active
    assert sheet["B9"].value == "good" and sheet["B9"].font.bold and sheet["D1"].font.bold


@pytest.mark.parametrize(("label", "number_format"), [("=1+1", "General"), ("1.10", "@")])
def test_a_label_is_written_as_text(label, number_format):
    workbook([None] * 8).save("rows.xlsx")
    fill("rows.xlsx", "filled.xlsx", Task("t", ("text",), ("1.1", label)), label)
    cell = openpyxl.load_workbook("filled.xlsx").active["B2"]
    assert (cell.value, cell.data_type, cell.number_format) == (label, "s", number_format)


def test_a_table_is_not_widened_over_another():
    book = workbook()
    book.active["D4"], book.active["D5"] = "Classes", "good"
    for name, ref in {"Rows": "A1:B9", "Classes": "D4:D5"}.items():
        book.active.add_table(Table(displayName=name, ref=ref))
    book.save("rows.xlsx")
    fill("rows.xlsx", "filled.xlsx", TASK, "good")
    assert openpyxl.load_workbook("filled.xlsx").active.tables["Rows"].ref == "A1:B9"


def test_a_correction_that_was_merged_down_stands_when_its_rows_are_split():
    workbook().save("rows.xlsx")
    fill("rows.xlsx", "filled.xlsx", TASK, "good")
    book = openpyxl.load_workbook("filled.xlsx")
    for address, value in {"B7": "bad", "C7": "bad", "F7": 0.9, "G7": 0.1}.items():
        book.active[address] = value  # As if the model had guessed bad in this row alone.
    book.active.merge_cells("B7:B9")
    book.save("filled.xlsx")
    fill("filled.xlsx", "again.xlsx", TASK, "good")
    assert labels_read("again.xlsx")[0][4:] == [None, None, "bad", "bad"]
