"""What the audits' commands have in common."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from promptkit import process_group
from promptkit.data.files.output import write_table
from promptkit.data.splits import shuffled
from promptkit.methods.shared.execution import Inputs, Job
from promptkit.runs.folder import MODEL_FOLDER, TABLES_FOLDER
from promptkit.runs.identity import digest

T = TypeVar("T")
Row = dict[str, Any]


def sample(rows: Sequence[T], most: int | None, seed: int) -> list[T]:
    """In the file's order. A smaller sample is part of a larger one."""
    return [rows[n] for n in sorted(shuffled(range(len(rows)), seed, "audit")[:most])]


def inputs(
    paths: Sequence[str | Path],
    content: Any,
    credit: str = "",
    reads: Iterable[object] = (),
    **identity: Any,
) -> Inputs:
    """`content` is what was read from the paths, by which the run knows its data.

    `reads` are its other inputs, such as a scorer. Of a run folder among them, the model is read.
    """
    named = [Path(one) for one in reads if isinstance(one, str | Path)]
    named += [path / MODEL_FOLDER for path in named]
    sources = {f"data {n}" if paths[1:] else "data": str(path) for n, path in enumerate(paths, 1)}
    name = Path(paths[0]).resolve().stem if paths else "unprompted"
    return Inputs(name, {"data": {"sha256": digest(content)}, **identity}, sources, credit, named)


def figures(row: Mapping[str, Any], *names: str, prefix: str = "") -> dict[str, float]:
    """A row's figures as metrics. One that is missing is left out."""
    return {prefix + name: row[name] for name in names if row.get(name) is not None}


def save_tables(job: Job, tables: Mapping[str, Sequence[Row]]) -> dict[str, Sequence[Row]]:
    filled = {name: rows for name, rows in tables.items() if rows}

    def write() -> None:
        for name, rows in filled.items():
            write_table(job.folder / TABLES_FOLDER / f"{name}.csv", rows)

    process_group.current().lead(write)
    return filled
