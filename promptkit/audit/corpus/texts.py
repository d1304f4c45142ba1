"""A corpus's files, streamed as texts with their sources."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from promptkit.data.columns import require_column
from promptkit.data.datasets.toxicity import text_column_of
from promptkit.data.files.streams import stream_rows
from promptkit.data.files.tables import Layout, Table
from promptkit.prompts.example import cell_text

_SOURCE_NAMES = ("source", "domain", "subreddit")
_GUESSING_ROWS = 200


@dataclass(frozen=True)
class CorpusFile:
    """One file of a corpus, with the columns that were given or guessed from its first rows."""

    path: Path
    layout: Layout
    text_column: str
    source_column: str | None

    @classmethod
    def open(
        cls, path: Path, text_column: str | None, source_column: str | None, encoding: str | None
    ) -> "CorpusFile":
        layout = Layout([name for name in (text_column, source_column) if name], encoding=encoding)
        first = islice(stream_rows(path, layout), _GUESSING_ROWS)
        table = Table.from_records(str(path), list(enumerate(first, 1)))
        source = require_column(table, source_column) if source_column else None
        source = source or next(filter(None, map(table.find, _SOURCE_NAMES)), None)
        return cls(path, layout, text_column_of(table, text_column), source)

    def texts(self, default_source: str | None = None) -> Iterator[tuple[str, str | None]]:
        """Each text with its source, which is `default_source` if no column gives one."""
        for row in stream_rows(self.path, self.layout):
            text = row[self.text_column]
            text = text.get("text") if isinstance(text, dict) else text
            if self.source_column:
                yield cell_text(text), cell_text(row[self.source_column]) or "(none)"
            else:
                yield cell_text(text), default_source
