"""An experiment's rows as a table for the terminal, with nothing cut."""

from collections.abc import Sequence

from promptkit.cli.printing import table
from promptkit.json_types import JsonObject


def as_table(rows: Sequence[JsonObject]) -> str:
    header = [key.replace("_", " ") for key in rows[0]]
    return "\n".join(table(header, [list(row.values()) for row in rows]))
