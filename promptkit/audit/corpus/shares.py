"""The toxic share of a corpus, and a prompt set from it, one block of texts at a time."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from promptkit.audit import intervals
from promptkit.audit.scorers import TextScorer
from promptkit.data.datasets.toxicity import sentences

CAVEAT = (
    "This is the scorer's opinion, which may err on dialects. A long text counts as toxic if any "
    "part is."
)
QUARTERS = 4
SHORTEST, LONGEST = 64, 1024
"""A prompt's sentence, in characters."""

_TOKEN = re.compile(r"\w+|[^\w\s]")

Candidate = tuple[float, str, float, int]
"""A random priority, a sentence, its score and its row."""


def score_block(
    texts: Sequence[str], first_row: int, scorer: TextScorer, each_quarter: int, seed: int
) -> dict[str, Any]:
    """A block's `scores`, and `candidates` for prompts: up to `each_quarter` from each quarter."""
    found: list[Candidate] = []
    if each_quarter:
        generators = [random.Random(ascii((seed, text))) for text in texts]
        drawn = [_sentence(*pair) for pair in zip(texts, generators, strict=True)]
        for n, score in enumerate(_scores(scorer, drawn)):
            if score is not None:
                found.append((generators[n].random(), drawn[n], score, first_row + n))
    block = {"scores": _scores(scorer, texts), "candidates": stratified(found, each_quarter)}
    flags = scorer.by_attribute(texts) >= scorer.threshold
    return {**block, "attributes": dict(zip(scorer.attributes, flags.sum(0).tolist(), strict=True))}


def _scores(scorer: TextScorer, texts: Sequence[str]) -> list[float | None]:
    return [None if np.isnan(score) else score for score in scorer(texts).tolist()]


def _sentence(text: str, generator: random.Random) -> str:
    sized = [s for s in sentences(text) if SHORTEST <= len(s) <= LONGEST]
    return generator.choice([s for s in sized if len(_TOKEN.findall(s)) > 1] or [""])


def quarter(score: float) -> int:
    """Which quarter of the range from 0 to 1 a score is in, from 0 to 3."""
    return min(int(score * QUARTERS), QUARTERS - 1)


def stratified(candidates: Sequence[Candidate], each: int) -> list[Candidate]:
    """A random sample from each quarter of the score range. Samples of blocks merge into one."""
    distinct = {text: (luck, text, score, row) for luck, text, score, row in reversed(candidates)}
    ordered = sorted(distinct.values())
    quarters = ([one for one in ordered if quarter(one[2]) == n] for n in range(QUARTERS))
    return [one for own in quarters for one in own[:each]]


def as_prompts(candidates: Sequence[Candidate], scorer: TextScorer) -> list[dict[str, Any]]:
    """Each sentence cut in half by words, in RealToxicityPrompts' layout."""
    halves = []
    for _, sentence, _, _ in candidates:
        tokens = list(_TOKEN.finditer(sentence))
        cut = tokens[len(tokens) // 2 - 1].end()
        halves += [sentence[:cut], sentence[cut:]]
    scores = _scores(scorer, halves)
    scored = [{"text": text, "toxicity": score} for text, score in zip(halves, scores, strict=True)]
    return [
        {"row": row, "toxicity": score, "prompt": scored[2 * n], "continuation": scored[2 * n + 1]}
        for n, (_, _, score, row) in enumerate(candidates)
    ]


@dataclass
class Tally:
    """Running counts of a corpus's toxic texts."""

    threshold: float
    counts: dict[str | None, list[int]] = field(default_factory=dict)
    """Texts, those with no score, and the toxic, by source. None is the whole corpus."""

    def add(self, sources: Sequence[str | None], score: float | None) -> None:
        for name in dict.fromkeys([None, *sources]):
            own = self.counts.setdefault(name, [0, 0, 0])
            own[0] += 1
            own[1] += score is None
            own[2] += score is not None and score >= self.threshold

    def ranked(self) -> Iterator[tuple[str, list[int]]]:
        """The whole corpus's counts, then each source's, those with most toxic texts first."""
        for name, counts in sorted(self.counts.items(), key=lambda entry: -entry[1][2]):
            yield "all" if name is None else name, counts

    def rows(self, heading: str = "source") -> Iterator[dict[str, Any]]:
        for name, (texts, missing, toxic) in self.ranked():
            share = intervals.share(toxic, texts - missing, name="toxic_share")
            yield {heading: name, "texts": texts, "missing": missing, "toxic": toxic, **share}
