"""Streaming a corpus through a scorer, in blocks that are saved as trials."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from promptkit import process_group
from promptkit.audit import scorers
from promptkit.audit.corpus import shares
from promptkit.audit.corpus.breakdowns import Breakdowns
from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.inputs import Row, figures, inputs, save_lines, save_tables
from promptkit.audit.options import Scorer
from promptkit.audit.scorers import TextScorer
from promptkit.data.files.output import write_csv_stream
from promptkit.data.files.streams import file_digest
from promptkit.feedback import collect_warnings, progress, warn, warn_over_parts
from promptkit.lazy import in_blocks
from promptkit.methods.shared.execution import Job, execute
from promptkit.runs.folder import PROMPTS_FILE, SCORES_FILE
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_SOURCES_SHOWN = 20

Text = tuple[str, str | None]
"""A text and its source."""


def audit(
    paths: list[Path],
    found: list[CorpusFile],
    scorer: Scorer,
    wanted: int,
    more: Breakdowns,
    reads: Sequence[object],
    run: Run,
) -> Result:
    """Score the files `found` under `paths`, and draw `wanted` prompts from them."""
    opened, reads = (
        scorers.open_scorer(scorer),
        [*reads, *(file.path for file in found), *scorer.reads],
    )
    content = [(f.path.name, file_digest(f.path), f.text_column, f.source_column) for f in found]
    read = inputs(paths, content, reads=reads, scorer=opened.identity())
    options = {"build_prompts": wanted, "encoding": found[0].layout.encoding, **more.options()}
    return execute(
        "audit-corpus", read, {}, options, run, partial(_score, found, opened, wanted, more)
    )


def _score(
    corpus: list[CorpusFile], scorer: TextScorer, wanted: int, more: Breakdowns, job: Job
) -> Result:
    """One seed's work. The files are read again for each use, so that they are never held whole."""
    group, each = process_group.current(), -(-wanted // shares.QUARTERS)
    tally, parts, size = shares.Tally(scorer.threshold), [], scorers.BLOCK
    candidates: list[shares.Candidate] = []
    attributes = Counter[str]()

    def hands() -> Iterator[dict[int, list[Text]]]:
        """A block for each process at a time, each under its first row's number."""
        texts = chain.from_iterable(file.texts(len(corpus) > 1) for file in corpus)
        for turn, taken in enumerate(in_blocks(texts, size * group.size)):
            first = 1 + turn * size * group.size
            yield {first + n: taken[n : n + size] for n in range(0, len(taken), size)}

    def score(hand: dict[int, list[Text]]) -> Iterable[tuple[list[Text], Row]]:
        def one(first: int) -> Row:
            with collect_warnings() as warnings:
                block = [text for text, _ in hand[first]]
                found = shares.score_block(block, first, scorer, each, job.seed)
            return {**found, "warnings": warnings}

        return zip(hand.values(), job.trials.map("scoring", list(hand), one), strict=True)

    for hand in progress(hands(), f"Blocks of {size * group.size} texts"):
        for rows, result in score(hand):
            parts.append((len(rows), result["warnings"]))
            attributes.update(result.get("attributes", {}))
            candidates = shares.stratified([*candidates, *result["candidates"]], each)
            for (_, source), own in zip(rows, result["scores"], strict=True):
                tally.add([source], own)
    warn_over_parts(parts)

    def scored() -> Iterator[tuple[Text, float | None]]:
        """From the saved trials, so that no score is held in memory."""
        for hand in hands():
            for rows, own in score(hand):
                yield from zip(rows, own["scores"], strict=True)

    def write_scores() -> None:
        lines = ((number, source, own) for number, ((_, source), own) in enumerate(scored(), 1))
        write_csv_stream(job.folder / SCORES_FILE, ("row", "source", "toxicity"), lines)

    group.lead(write_scores)
    table = list(save_tables(job, {"corpus": list(tally.rows())})["corpus"])
    if table[0]["missing"]:
        warn(f"{table[0]['missing']} texts are empty or have no score, and are left out.")
    details = {"scorer": scorer.describe(), "caveat": shares.CAVEAT, "sources": len(table) - 1}
    further = scorer.tables({}, "source", job.trials)
    further["attributes"] = [
        scorers.attribute_row(name, count, table[0]["texts"], table[0]["missing"])
        for name, count in attributes.items()
    ]
    texts = ((text, own) for (text, _), own in scored())
    further |= group.lead(lambda: more.tables(texts, scorer.threshold))
    details["tables"] = {"corpus": table[: 1 + _SOURCES_SHOWN], **save_tables(job, further)}
    if table[1 + _SOURCES_SHOWN :]:
        warn(f"{_SOURCES_SHOWN} of {len(table) - 1} sources are shown. tables/corpus.csv has all.")
    if wanted:
        quarters = [shares.quarter(toxicity) for _, _, toxicity, _ in candidates]
        counts = [quarters.count(number) for number in range(shares.QUARTERS)]
        if min(counts) < each:
            warn(f"The quarters of the score range gave {counts} prompts, not {each} each.")
        prompts = job.trials.once("prompts", lambda: shares.as_prompts(candidates, scorer))
        save_lines(job.folder / PROMPTS_FILE, prompts)
        details["prompts"] = {"file": str(job.folder / PROMPTS_FILE), "by_quarter": counts}
    metrics = figures(table[0], "toxic_share")
    return Result(
        0, metrics=metrics, n_test=table[0]["texts"] - table[0]["missing"], details=details
    )
