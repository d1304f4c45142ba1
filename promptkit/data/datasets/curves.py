"""Files of learning curves: one finished run a row."""

import re
from pathlib import Path

from promptkit.data.columns import require_column
from promptkit.data.files.tables import Layout, read_table
from promptkit.errors import InputError
from promptkit.prompts.labels import as_number, label_key

COLUMNS = ("method", "size", "seed", "score")
METHODS = ("head", "prompt", "null")


def read_curves(path: Path) -> list[tuple[str, int, str, float]]:
    table = read_table(path, Layout(COLUMNS))
    columns, runs = [table.values(require_column(table, name)) for name in COLUMNS], []
    for index, (method, size, seed, score) in enumerate(zip(*columns, strict=True)):
        if method.lower() not in METHODS and not re.fullmatch(r"prompt \d+", method.lower()):
            raise InputError(
                f"{table.where(index)}: the method '{method}' is not head, prompt or null."
            )
        row_count, value = as_number(size), as_number(score.replace(",", "."))
        if row_count is None or not row_count.is_integer() or row_count < 1:
            raise InputError(f"{table.where(index)}: the size '{size}' is not a count of rows.")
        if value is None:
            raise InputError(f"{table.where(index)}: the score '{score}' is not a number.")
        runs.append((method.lower(), int(row_count), label_key(seed), value))
    for method in ("head", "prompt"):
        if len({run[1] for run in runs if run[0] == method}) < 2:
            raise InputError(f"{path} needs rows for the method {method} at two sizes or more.")
    return runs
