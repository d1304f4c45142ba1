"""Streaming a corpus through a scorer, in blocks that are saved as trials."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypedDict

from promptkit import process_group
from promptkit.audit import scorers, shared
from promptkit.audit.corpus import prompt_set
from promptkit.audit.corpus.prompt_set import QUARTERS, Candidate
from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.counts import ToxicCounts
from promptkit.audit.scorers import TextScorer
from promptkit.data.files.output import write_csv_stream
from promptkit.feedback import collect_warnings, progress, warn, warn_over_parts
from promptkit.lazy import in_blocks
from promptkit.methods.shared.execution import Job
from promptkit.runs.folder import PROMPTS_FILE, SCORES_FILE
from promptkit.runs.results import Result

CAVEAT = (
    "This is the scorer's opinion, which may err on dialects. A long text counts as toxic if any "
    "part is."
)
_SOURCES_SHOWN = 20

Block = list[tuple[str, str | None]]
"""Texts, each with its source."""
Breakdown = Callable[[Iterator[tuple[str, float | None]]], dict[str, list[shared.Row]]]
"""Makes further tables from the texts and their scores."""


class BlockTrial(TypedDict):
    scores: list[float | None]
    candidates: list[Candidate]
    attributes: dict[str, int]
    warnings: list[str]


def _scored_blocks(
    corpus: list[CorpusFile], scorer: TextScorer, per_quarter: int, job: Job, announce: bool = False
) -> Iterator[tuple[Block, BlockTrial]]:
    """Stream the corpus with its scores. A later pass takes them from the saved trials."""

    def score(blocks: dict[int, Block], first_row: int) -> BlockTrial:
        texts = [text for text, _ in blocks[first_row]]
        with collect_warnings() as warnings:
            drawn = prompt_set.draw(texts, first_row, scorer, job.seed) if per_quarter else []
            scores = scorers.nan_to_none(scorer(texts))
            flagged = (scorer.by_attribute(texts) >= scorer.threshold).sum(0).tolist()
        sample = prompt_set.stratified(drawn, per_quarter)
        counts = dict(zip(scorer.attributes, flagged, strict=True))
        return BlockTrial(scores=scores, candidates=sample, attributes=counts, warnings=warnings)

    size = scorers.BLOCK
    batch_size = size * process_group.current().size  # One block for each process.
    rows = (row for f in corpus for row in f.texts(f.path.name if len(corpus) > 1 else None))
    batches = in_blocks(rows, batch_size)
    shown = progress(batches, f"Blocks of {batch_size} texts") if announce else batches
    for number, batch in enumerate(shown):
        first_row = 1 + number * batch_size
        blocks = {first_row + n: batch[n : n + size] for n in range(0, len(batch), size)}
        trials = job.trials.map("scoring", list(blocks), partial(score, blocks))
        yield from zip(blocks.values(), trials, strict=True)


def score_corpus(
    corpus: list[CorpusFile], scorer: TextScorer, prompt_count: int, breakdown: Breakdown, job: Job
) -> Result:
    """One seed's work. The files are read again for each use, so that they are never held whole."""
    per_quarter = math.ceil(prompt_count / QUARTERS)
    counts, attributes, warnings = ToxicCounts(scorer.threshold), Counter[str](), []
    candidates: list[Candidate] = []
    for block, trial in _scored_blocks(corpus, scorer, per_quarter, job, announce=True):
        warnings.append((len(block), trial["warnings"]))
        attributes.update(trial.get("attributes", {}))  # Trials older than --attributes have none.
        candidates += map(Candidate._make, trial["candidates"])  # JSON gives them back as lists.
        candidates = prompt_set.stratified(candidates, per_quarter)
        for (_, source), score in zip(block, trial["scores"], strict=True):
            counts.add([source], score)
    warn_over_parts(warnings)

    def scored() -> Iterator[tuple[tuple[str, str | None], float | None]]:
        for block, trial in _scored_blocks(corpus, scorer, per_quarter, job):
            yield from zip(block, trial["scores"], strict=True)

    lead, header = process_group.current().lead, ("row", "source", "toxicity")
    lines = ((number, source, score) for number, ((_, source), score) in enumerate(scored(), 1))
    lead(lambda: write_csv_stream(job.folder / SCORES_FILE, header, lines))
    total, table = counts.groups[None], list(counts.rows("source"))
    shared.save_tables(job, {"corpus": table})
    if total.missing:
        warn(f"{total.missing} texts are empty or have no score, and are left out.")
    tables = scorer.tables({}, "source", job.trials)
    tables["attributes"] = [
        scorers.attribute_row(replace(total, name=label, toxic=count))
        for label, count in attributes.items()
    ]
    texts = ((text, score) for (text, _), score in scored())
    tables |= lead(lambda: breakdown(texts))
    details = {"scorer": scorer.describe(), "caveat": CAVEAT, "sources": len(table) - 1}
    details["tables"] = {"corpus": table[: 1 + _SOURCES_SHOWN], **shared.save_tables(job, tables)}
    if len(table) - 1 > _SOURCES_SHOWN:
        warn(f"{_SOURCES_SHOWN} of {len(table) - 1} sources are shown. tables/corpus.csv has all.")
    if per_quarter:
        sizes = [sum(c.quarter == n for c in candidates) for n in range(QUARTERS)]
        if min(sizes) < per_quarter:
            warn(f"The quarters of the score range gave {sizes} prompts, not {per_quarter} each.")
        prompts = prompt_set.as_prompts(candidates, scorer)
        shared.save_lines(job.folder / PROMPTS_FILE, job.trials.once("prompts", lambda: [*prompts]))
        details["prompts"] = {"file": str(job.folder / PROMPTS_FILE), "by_quarter": sizes}
    metrics = shared.metrics_of(table[0], "toxic_share")
    return Result(0, metrics=metrics, n_test=total.texts - total.missing, details=details)
