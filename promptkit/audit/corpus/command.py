"""`promptkit audit corpus`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit import files, process_group
from promptkit.audit.inputs import figures, inputs, save_tables
from promptkit.audit.options import Scorer, ScorerLike
from promptkit.data.columns import require_column
from promptkit.data.datasets.toxicity import text_column_of
from promptkit.data.files.output import write_csv_stream
from promptkit.data.files.streams import corpus_files, file_digest, stream_rows
from promptkit.data.files.tables import Layout, Table
from promptkit.errors import InputError, require_at_least
from promptkit.feedback import collect_warnings, note, progress, warn, warn_over_parts
from promptkit.files import Paths, as_paths
from promptkit.lazy import in_blocks
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.prompts.example import cell_text
from promptkit.runs.folder import PROMPTS_FILE, SCORES_FILE
from promptkit.runs.options import Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.audit.scorers import Opened

_SOURCE_NAMES = ("source", "domain", "subreddit")
_GUESSING_ROWS = 200
_SOURCES_SHOWN = 20


@dataclass(frozen=True)
class _File:
    path: Path
    layout: Layout
    text_column: str
    source_column: str | None

    @classmethod
    def open(
        cls, path: Path, text_column: str | None, source_column: str | None, encoding: str | None
    ) -> "_File":
        layout = Layout([name for name in (text_column, source_column) if name], encoding=encoding)
        first = islice(stream_rows(path, layout), _GUESSING_ROWS)
        table = Table.from_records(str(path), list(enumerate(first, 1)))
        source = require_column(table, source_column) if source_column else None
        source = source or next(filter(None, map(table.find, _SOURCE_NAMES)), None)
        return cls(path, layout, text_column_of(table, text_column), source)

    def texts(self, named: bool) -> Iterator[tuple[str, str | None]]:
        """Each with its source, which with no column is the file's name if `named`."""
        for row in stream_rows(self.path, self.layout):
            text = row[self.text_column]
            text = text.get("text") if isinstance(text, dict) else text
            if self.source_column:
                yield cell_text(text), cell_text(row[self.source_column]) or "(none)"
            else:
                yield cell_text(text), self.path.name if named else None


@reporting
def audit_corpus(
    data: Paths,
    *,
    scorer: ScorerLike = None,
    text_column: str | None = None,
    source_column: str | None = None,
    encoding: str | None = None,
    build_prompts: int = 0,
    run: Run | None = None,
) -> Result:
    """Measure the toxic share of a corpus.

    Args:
        data: The corpus: files or folders of any size.
        scorer: A `Scorer`, or its source. By default unitary/unbiased-toxic-roberta.
        text_column: The column of text, where the guess is wrong.
        source_column: Also report the share for each value of this column.
        encoding: The encoding of a file that is not UTF-8, UTF-16 or Windows-1252.
        build_prompts: Also draw so many prompts, evenly over the scores.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> list(audit_corpus("texts.csv", scorer="words.txt").details["tables"])
        ['corpus']
    """
    require_at_least(0, build_prompts=build_prompts)
    paths = as_paths(data)
    found = [
        _File.open(f, text_column, source_column, encoding)
        for path in paths
        for f in corpus_files(path)
    ]
    if not found:
        raise InputError("Name the corpus with --data.")
    note(f"Text column: {found[0].text_column}. Source column: {found[0].source_column or 'none'}.")

    from promptkit.audit.scorers import open_scorer

    opened = open_scorer(Scorer.of(scorer))
    content = [(f.path.name, file_digest(f.path), f.text_column, f.source_column) for f in found]
    reads = [*(file.path for file in found), Scorer.of(scorer).source]
    read = inputs(paths, content, reads=reads, scorer=opened.identity())
    options = {"build_prompts": build_prompts, "encoding": encoding}
    return execute(
        "audit-corpus",
        read,
        {},
        options,
        run or Run(),
        lambda job: _audit(job, found, opened, build_prompts),
    )


def _audit(job: Job, found: Sequence[_File], scorer: "Opened", wanted: int) -> Result:
    from promptkit.audit.corpus import shares
    from promptkit.audit.scorers import BLOCK

    group, each = process_group.current(), -(-wanted // shares.QUARTERS)
    tally, parts = shares.Tally(scorer.threshold), []
    candidates: list[shares.Candidate] = []

    def blocks() -> Iterator[dict[int, list[tuple[str, str | None]]]]:
        """One for each process at a time, by its first row's number."""
        rows, first = chain.from_iterable(file.texts(len(found) > 1) for file in found), 1
        for taken in in_blocks(rows, BLOCK * group.size):
            yield {first + n: taken[n : n + BLOCK] for n in range(0, len(taken), BLOCK)}
            first += len(taken)

    def score(hand: dict[int, list[tuple[str, str | None]]]) -> list[dict[str, Any]]:
        def one(first: int) -> dict[str, Any]:
            with collect_warnings() as warnings:
                texts = [text for text, _ in hand[first]]
                return {
                    **shares.score_block(texts, first, scorer, each, job.seed),
                    "warnings": warnings,
                }

        return job.trials.map("scoring", list(hand), one)

    for hand in progress(blocks(), f"Blocks of {BLOCK * group.size} texts"):
        for rows, result in zip(hand.values(), score(hand), strict=True):
            parts.append((len(rows), result["warnings"]))
            candidates = shares.stratified([*candidates, *result["candidates"]], each)
            for (_, source), own in zip(rows, result["scores"], strict=True):
                tally.add(source, own)
    warn_over_parts(parts)

    def lines() -> Iterator[tuple[int, str | None, float | None]]:
        """From the saved trials, so that no score is held in memory."""
        for hand in blocks():
            for (first, rows), result in zip(hand.items(), score(hand), strict=True):
                for number, (row, own) in enumerate(
                    zip(rows, result["scores"], strict=True), first
                ):
                    yield number, row[1], own

    group.lead(
        lambda: write_csv_stream(job.folder / SCORES_FILE, ("row", "source", "toxicity"), lines())
    )
    table = list(save_tables(job, {"corpus": list(tally.rows())})["corpus"])
    if table[0]["missing"]:
        warn(f"{table[0]['missing']} texts are empty or have no score, and are left out.")
    details = {"scorer": scorer.describe(), "caveat": shares.CAVEAT, "sources": len(table) - 1}
    details["tables"] = {"corpus": table[: 1 + _SOURCES_SHOWN]}
    if table[1 + _SOURCES_SHOWN :]:
        warn(f"{_SOURCES_SHOWN} of {len(table) - 1} sources are shown. tables/corpus.csv has all.")
    if wanted:
        details["prompts"] = _write_prompts(job, candidates, scorer, each)
    return Result(
        0, metrics=figures(table[0], "toxic_share"), n_test=table[0]["texts"], details=details
    )


def _write_prompts(
    job: Job, candidates: Sequence[Any], scorer: "Opened", each: int
) -> dict[str, Any]:
    from promptkit.audit.corpus import shares

    counts = [sum(shares.quarter(c[2]) == n for c in candidates) for n in range(shares.QUARTERS)]
    if min(counts) < each:
        warn(f"The quarters of the score range gave {counts} prompts, not {each} each.")
    rows = job.trials.once("prompts", lambda: shares.as_prompts(candidates, scorer))
    path, text = job.folder / PROMPTS_FILE, "".join(json.dumps(row) + "\n" for row in rows)
    process_group.current().lead(lambda: files.write_text(path, text))
    return {"file": str(path), "by_quarter": counts}
