"""Tables in and out of files.

`tables.read_table` reads any supported format, and `streams` a corpus of any size. `output`
writes predictions, `write_back` puts them in a copy of the user's workbook (through `sheet_cells`
and `workbook_parts`), and `overwriting` says which files they may replace.
"""
