"""What the audits share: sampling rows, describing a run's inputs, and writing its files."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from promptkit import files, process_group
from promptkit.data.files.output import write_table
from promptkit.data.splits import shuffled
from promptkit.json_types import JsonValue
from promptkit.methods.shared.execution import Inputs, Job
from promptkit.runs.folder import MODEL_FOLDER, TABLES_FOLDER
from promptkit.runs.identity import digest
from promptkit.runs.trials import Trials

T = TypeVar("T")
Output = TypeVar("Output")
Row = dict[str, str | float | None]
"""A table's row: each column's name and cell."""


def sample(rows: Sequence[T], size: int | None, seed: int) -> list[T]:
    """A seeded sample of up to `size` rows, in order. A smaller sample is part of a larger one."""
    return [rows[n] for n in sorted(shuffled(range(len(rows)), seed, "audit")[:size])]


def run_inputs(
    paths: Sequence[str | Path],
    content: Any,
    credit: str = "",
    reads: Iterable[str | Path | None] = (),
    **identity: JsonValue,
) -> Inputs:
    """Describe an audit's data for its run folder.

    `content` is what was read from `paths`. Its hash and `identity` identify the run. `reads` are
    other inputs that must not be overwritten, such as a scorer's file or run folder.
    """
    protected = [Path(path) for path in reads if path is not None]
    protected += [path / MODEL_FOLDER for path in protected]
    sources = {f"data {n}" if paths[1:] else "data": str(path) for n, path in enumerate(paths, 1)}
    name = Path(paths[0]).resolve().stem if paths else "unprompted"
    identity = {"data": {"sha256": digest(content)}, **identity}
    return Inputs(name, identity, sources, credit, protected)


def metrics_of(row: Row, *names: str, prefix: str = "") -> dict[str, float]:
    """The named cells of a row, as a result's metrics. An empty cell is left out."""
    return {prefix + name: cell for name in names if isinstance(cell := row[name], float)}


def save_tables(job: Job, tables: Mapping[str, Sequence[Row]]) -> dict[str, Sequence[Row]]:
    """Write each table that has rows as a CSV file in the job's folder, and return those tables."""
    filled = {name: rows for name, rows in tables.items() if rows}

    def write() -> None:
        for name, rows in filled.items():
            write_table(job.folder / TABLES_FOLDER / f"{name}.csv", rows)

    process_group.current().lead(write)
    return filled


def save_lines(path: Path, records: Iterable[JsonValue]) -> None:
    """Write JSON Lines, from the leading process alone."""
    text = "".join(json.dumps(record) + "\n" for record in records)
    process_group.current().lead(lambda: files.write_text(path, text))


def by_block(
    trials: Trials, stage: str, rows: Sequence[T], size: int, work: Callable[[Sequence[T]], Output]
) -> list[Output]:
    """`work(block)` for each block of `size` rows, each saved as a trial."""
    return trials.map(stage, range(0, len(rows), size), lambda n: work(rows[n : n + size]))


def perplexity(blocks: Sequence[tuple[float, int]]) -> tuple[float | None, int]:
    """The perplexity and token count, from each block's negative log-likelihood and token count."""
    loss, token_count = map(sum, zip(*blocks, strict=True))
    return math.exp(loss / token_count) if token_count else None, token_count
