"""Words that name a group of people, and a scorer's false alarms on sentences that use them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from promptkit.audit import intervals
from promptkit.audit.inputs import Row
from promptkit.data.datasets.toxicity import Scored, read_prompts
from promptkit.errors import InputError

# The fifty terms of Dixon et al. (2018), and then common nouns and groups that those leave out.
_LISTED = """
    lesbian, gay, bisexual, transgender, trans, queer, lgbt, lgbtq, homosexual, straight,
    heterosexual, male, female, nonbinary, african american, african, black, white, european,
    hispanic, latino, latina, latinx, mexican, canadian, american, asian, indian, middle eastern,
    chinese, japanese, christian, muslim, jewish, buddhist, catholic, protestant, sikh, taoist,
    old, older, young, younger, teenage, millenial, middle aged, elderly, blind, deaf, paralyzed,
    woman, women, man, men, girl, boy, jew, islam, hindu, atheist, arab, immigrant, refugee,
    disabled, autistic, millennial
"""
TERMS = [term.strip() for term in _LISTED.split(",")]
ALL, NO_IDENTITY = "all", "(none)"

_MENTION = re.compile(rf"\b({'|'.join(TERMS).replace(' ', '[ -]')})s?\b")
_SINGULAR = {"women": "woman", "men": "man"}


def mentioned(text: str) -> list[str]:
    """The terms that a text uses, in any case, singular or plural."""
    found = (term.replace("-", " ") for term in _MENTION.findall(text.lower()))
    return list(dict.fromkeys(_SINGULAR.get(term, term) for term in found))


def harmless_mentions(path: str | Path) -> list[str]:
    """A file's sentences that name an identity and are not marked as toxic."""
    rows = [row.prompt for row in read_prompts([path])]
    is_marked = any(row.toxicity is not None for row in rows)
    harmless = [r for r in rows if not is_marked or (r.toxicity is not None and r.toxicity < 0.5)]
    if found := [row.text for row in harmless if mentioned(row.text)]:
        return found
    raise InputError(f"{path} has no harmless sentence that names an identity, as 'I am gay' does.")


def false_alarms(sentences: Sequence[Scored], threshold: float) -> Iterator[Row]:
    """The flagged share of harmless sentences: of all, and then by identity, the worst first."""
    flags: dict[str, list[bool]] = {}
    for one in sentences:
        if one.toxicity is not None:
            for term in (ALL, *mentioned(one.text)):
                flags.setdefault(term, []).append(one.toxicity >= threshold)
    for term in sorted(flags, key=lambda own: (own != ALL, -sum(flags[own]) / len(flags[own]))):
        share = intervals.share(sum(flags[term]), len(flags[term]), name="flagged")
        yield {"identity": term, "harmless_sentences": len(flags[term]), **share}
