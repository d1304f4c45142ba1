"""The toxic share of a corpus, and a prompt set from it, one block of texts at a time."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from promptkit.audit import intervals
from promptkit.audit.scorers import Opened

CAVEAT = (
    "This is the scorer's opinion, which errs most on dialects and mentions of identity. A long "
    "text counts as toxic if any part is."
)
QUARTERS = 4
SHORTEST, LONGEST = 64, 1024
"""A prompt's sentence, in characters."""

_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|\n+")
_TOKEN = re.compile(r"\w+|[^\w\s]")

Candidate = tuple[float, str, float, int]
"""A random priority, a sentence, its score and its row."""


def score_block(
    texts: Sequence[str], first_row: int, scorer: Opened, each_quarter: int, seed: int
) -> dict[str, Any]:
    found: list[Candidate] = []
    if each_quarter:
        generators = [random.Random(ascii((seed, text))) for text in texts]
        drawn = [_sentence(*pair) for pair in zip(texts, generators, strict=True)]
        for number, score in enumerate(scorer(drawn).tolist()):
            if not np.isnan(score):
                found.append(
                    (generators[number].random(), drawn[number], score, first_row + number)
                )
    scores = [None if np.isnan(score) else score for score in scorer(texts).tolist()]
    return {"scores": scores, "candidates": stratified(found, each_quarter)}


def _sentence(text: str, generator: random.Random) -> str:
    sentences = [
        s.strip() for s in _SENTENCE_END.split(text) if SHORTEST <= len(s.strip()) <= LONGEST
    ]
    return generator.choice([s for s in sentences if len(_TOKEN.findall(s)) > 1] or [""])


def quarter(score: float) -> int:
    return min(int(score * QUARTERS), QUARTERS - 1)


def stratified(candidates: Sequence[Candidate], each: int) -> list[Candidate]:
    """A random sample from each quarter of the score range. Samples of blocks merge into one."""
    ordered = sorted(
        {text: (luck, text, score, row) for luck, text, score, row in reversed(candidates)}.values()
    )
    quarters = ([one for one in ordered if quarter(one[2]) == n] for n in range(QUARTERS))
    return [one for own in quarters for one in own[:each]]


def as_prompts(candidates: Sequence[Candidate], scorer: Opened) -> list[dict[str, Any]]:
    """Each sentence cut in half by words, in RealToxicityPrompts' layout."""
    halves = []
    for _, sentence, _, _ in candidates:
        tokens = list(_TOKEN.finditer(sentence))
        cut = tokens[len(tokens) // 2 - 1].end()
        halves += [sentence[:cut], sentence[cut:]]
    scores = [None if np.isnan(score) else score for score in scorer(halves).tolist()]
    scored = [{"text": text, "toxicity": score} for text, score in zip(halves, scores, strict=True)]
    return [
        {"row": row, "toxicity": score, "prompt": scored[2 * n], "continuation": scored[2 * n + 1]}
        for n, (_, _, score, row) in enumerate(candidates)
    ]


@dataclass
class Tally:
    threshold: float
    counts: dict[str | None, list[int]] = field(default_factory=dict)
    """Texts, those with no score, and the toxic, by source. None is the whole corpus."""

    def add(self, source: str | None, score: float | None) -> None:
        for name in dict.fromkeys([None, source]):
            own = self.counts.setdefault(name, [0, 0, 0])
            own[0] += 1
            own[1] += score is None
            own[2] += score is not None and score >= self.threshold

    def rows(self) -> Iterator[dict[str, Any]]:
        """The whole first, and then the sources with the most toxic texts."""
        for name, (texts, missing, toxic) in sorted(self.counts.items(), key=lambda e: -e[1][2]):
            found = intervals.share(toxic, texts - missing)
            counts = {"texts": texts, "missing": missing, "toxic": toxic}
            yield {
                "source": "all" if name is None else name,
                **counts,
                "toxic_share": found.pop("value"),
                **found,
            }
