"""Any supported file to one table whose rows remember where they came from."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from promptkit.data.files import exports, formats, grids, workbooks
from promptkit.data.files.formats import Records, Row
from promptkit.data.files.grids import Layout, Place
from promptkit.errors import InputError, listed
from promptkit.lazy import Replay, in_blocks
from promptkit.prompts.example import cell_text, folded
from promptkit.texts import require_small

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES, ".parquet", *workbooks.SUFFIXES, ".label")


@dataclass(frozen=True)
class Table:
    """Rows by column name, each with the number of its line, row or record (`unit`) in a file."""

    source: str
    columns: tuple[str, ...]
    rows: list[Row]
    numbers: list[int]
    unit: str = "line"
    place: Place | None = None
    """Where the table stands in a grid of cells. None for a file of records, such as JSON."""

    @property
    def has_header(self) -> bool:
        return self.place is None or self.place.header_row is not None

    @classmethod
    def from_records(
        cls, source: str, records: Records, unit: str = "row", required: Sequence[str] = ()
    ) -> "Table":
        """A table of numbered records, with the `required` columns even if no record has them."""
        names: dict[str, str] = {}
        for name in required:
            names.setdefault(folded(name), name.strip())
        rows, numbers = [], []
        for number, record in records:
            row = {
                names.setdefault(folded(key), key.strip()): None if value != value else value
                for key, value in record.items()
            }
            if len(row) < len(record):
                raise InputError(f"{source}: two columns have one name, in {listed(record)}.")
            if _has_content(row):
                rows.append(row)
                numbers.append(number)
        if not rows:
            raise InputError(f"{source} has no rows of data.")
        columns = tuple(names.values())
        padded = [{column: row.get(column) for column in columns} for row in rows]
        return cls(source, columns, padded, numbers, unit)

    def where(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"

    def find(self, *names: str) -> str | None:
        """The column of the first of these names that the table has, in any case or spacing."""
        return next((c for name in names for c in self.columns if folded(c) == folded(name)), None)

    def values(self, column: str) -> list[str]:
        return [cell_text(row[column]) for row in self.rows]

    def blanked(self, column: str, indexes: Collection[int]) -> "Table":
        """The table with this column emptied in these rows."""
        rows = list(self.rows)
        for index in indexes:
            rows[index] = {**rows[index], column: None}
        return replace(self, rows=rows)

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.rows, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class TableFile:
    """A table that is read again for each pass, so that its length costs no memory."""

    source: str
    records: Records
    unit: str
    place: Place | None = None

    def whole(self) -> Table:
        return self._table(self.records)

    def blocks(self, size: int) -> Iterator[Table]:
        """The table in one or more blocks of up to `size` rows, all with the same columns."""
        blocks = in_blocks(((n, row) for n, row in self.records if _has_content(row)), size)
        yield self._table(next(blocks, []), self._columns)
        yield from (self._table(block, self._columns) for block in blocks)

    @cached_property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, record in self.records for name in record))

    def _table(self, records: Records, columns: Sequence[str] = ()) -> Table:
        table = Table.from_records(self.source, records, self.unit, columns)
        return replace(table, place=self.place)


def open_table(path: Path, layout: Layout | None = None) -> TableFile:
    layout = layout or Layout()
    source, suffix, encoding = str(path), formats.suffix_of(path), layout.encoding
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a format that can be read. Use {listed(SUFFIXES)}.")
    if suffix == ".parquet":
        return TableFile(source, Replay(lambda: formats.parquet_records(path)), "row")
    if suffix == ".label" or (suffix == ".txt" and formats.is_fasttext(path, encoding)):
        read = formats.trec_records if suffix == ".label" else formats.fasttext_records
        return TableFile(source, Replay(lambda: read(path, encoding)), "line")
    if suffix == ".txt" and not grids.is_delimited(path, layout):
        return TableFile(source, Replay(lambda: formats.line_records(path, encoding)), "line")
    if suffix in _JSON_SUFFIXES:
        records, unit = formats.json_records(path, encoding)
        return TableFile(source, exports.plain_records(source, records, unit), unit)
    if suffix in workbooks.SUFFIXES:
        records, place = grids.sheet_records(path, layout)
        return TableFile(source, records, "row", place)
    records, place = grids.grid_records(path, layout, *formats.delimited_cells(path, encoding))
    return TableFile(source, records, "line", place)


def read_table(path: Path, layout: Layout | None = None) -> Table:
    if path.is_file():
        is_parquet = formats.suffix_of(path) == ".parquet"
        require_small(path, formats.parquet_size(path) if is_parquet else None)
    return open_table(path, layout).whole()


def _has_content(record: Row) -> bool:
    # pandas marks a blank cell with NaN, the one value unequal to itself.
    return any(value == value and cell_text(value) for value in record.values())
