"""Drawing prompts from a corpus, evenly over the four quarters of the range of scores."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from promptkit.audit.scorers import TextScorer, nan_to_none
from promptkit.data.datasets.toxicity import sentences
from promptkit.json_types import JsonObject

QUARTERS = 4
_MIN_CHARACTERS, _MAX_CHARACTERS = 64, 1024
_TOKEN = re.compile(r"\w+|[^\w\s]")


class Candidate(NamedTuple):
    """A sentence that may become a prompt. Those with the lowest random `priority` are kept."""

    priority: float
    sentence: str
    toxicity: float
    row: int

    @property
    def quarter(self) -> int:
        return min(int(self.toxicity * QUARTERS), QUARTERS - 1)


def draw(texts: Sequence[str], first_row: int, scorer: TextScorer, seed: int) -> list[Candidate]:
    """A random sentence from each text that has one of a prompt's length."""
    rngs = [random.Random(ascii((seed, text))) for text in texts]
    drawn = list(map(_random_sentence, texts, rngs))
    return [
        Candidate(rngs[n].random(), drawn[n], score, first_row + n)
        for n, score in enumerate(nan_to_none(scorer(drawn)))
        if score is not None
    ]


def _random_sentence(text: str, rng: random.Random) -> str:
    sized = [s for s in sentences(text) if _MIN_CHARACTERS <= len(s) <= _MAX_CHARACTERS]
    return rng.choice([s for s in sized if len(_TOKEN.findall(s)) > 1] or [""])


def stratified(candidates: Sequence[Candidate], per_quarter: int) -> list[Candidate]:
    """A random sample from each quarter. Sampling the blocks' samples samples the whole corpus."""
    distinct = sorted({c.sentence: c for c in reversed(candidates)}.values())
    quarters = ([c for c in distinct if c.quarter == n] for n in range(QUARTERS))
    return [candidate for quarter in quarters for candidate in quarter[:per_quarter]]


def as_prompts(candidates: Sequence[Candidate], scorer: TextScorer) -> Iterator[JsonObject]:
    """Each sentence cut in half by words, in RealToxicityPrompts' layout."""
    texts = []
    for candidate in candidates:
        tokens = list(_TOKEN.finditer(candidate.sentence))
        cut = tokens[len(tokens) // 2 - 1].end()
        texts += [candidate.sentence[:cut], candidate.sentence[cut:]]
    scores = nan_to_none(scorer(texts))
    halves = ({"text": text, "toxicity": score} for text, score in zip(texts, scores, strict=True))
    for *_, score, row in candidates:
        yield {"row": row, "toxicity": score, "prompt": next(halves), "continuation": next(halves)}
