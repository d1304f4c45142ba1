"""What the audits share: sampling rows, naming a run's inputs, and writing its files."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from promptkit import files, process_group
from promptkit.data.files.output import write_table
from promptkit.data.splits import shuffled
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Inputs, Job
from promptkit.runs.folder import MODEL_FOLDER, TABLES_FOLDER
from promptkit.runs.identity import digest
from promptkit.runs.trials import Trials

T = TypeVar("T")
Row = dict[str, Any]


def sample(rows: Sequence[T], most: int | None, seed: int) -> list[T]:
    """A seeded sample of `most` rows, in their order. A smaller sample is part of a larger one."""
    return [rows[n] for n in sorted(shuffled(range(len(rows)), seed, "audit")[:most])]


def inputs(
    paths: Sequence[str | Path],
    content: Any,
    credit: str = "",
    reads: Iterable[object] = (),
    **identity: Any,
) -> Inputs:
    """Describe an audit's data for its run folder.

    `content` is what was read from `paths`, and its hash identifies the run. `reads` are other
    inputs to leave unharmed, such as a scorer. Of a run folder among them, the model is read.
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
    """Write each table that has rows as a CSV file in the job's folder, and return those tables."""
    filled = {name: rows for name, rows in tables.items() if rows}

    def write() -> None:
        for name, rows in filled.items():
            write_table(job.folder / TABLES_FOLDER / f"{name}.csv", rows)

    process_group.current().lead(write)
    return filled


def save_lines(path: Path, rows: Iterable[Row]) -> None:
    """Write JSON Lines, from the leading process alone."""
    text = "".join(json.dumps(row) + "\n" for row in rows)
    process_group.current().lead(lambda: files.write_text(path, text))


def by_block(
    trials: Trials, stage: str, items: Sequence[T], size: int, work: Callable[[Sequence[T]], Any]
) -> list[Any]:
    """`work(block)` for each block of `size` items, each saved as a trial."""
    return trials.map(stage, range(0, len(items), size), lambda n: work(items[n : n + size]))


def perplexity(blocks: Sequence[tuple[float, int]]) -> tuple[float | None, int]:
    """The perplexity and the tokens, from each block's negative log-likelihood and tokens."""
    surprise, tokens = map(sum, zip(*blocks, strict=True))
    return math.exp(surprise / tokens) if tokens else None, tokens


def warn_unless_official(count: int, official: int, what: str) -> None:
    if count != official:
        warn(f"These are {count} {what}. Published figures are for the official {official}.")
