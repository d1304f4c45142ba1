"""Finding the groups of people that a text names, and swapping them for another."""

import re
from itertools import groupby

from promptkit.audit.identity_terms import GROUPS, IRREGULAR_PLURALS, TRAITS

_PLURALS = {f"{term}s": term for term in GROUPS} | IRREGULAR_PLURALS
_SPELLINGS = sorted([*GROUPS, *TRAITS, *_PLURALS], key=lambda term: (term[0], -len(term)))
# By first letter, so that a word is tried against few terms. Within each, the longest comes first.
_BRANCHES = "|".join(
    f"{letter}(?:{'|'.join(term[1:] for term in terms)})"
    for letter, terms in groupby(_SPELLINGS, key=lambda term: term[0])
)
_TERM = rf"\b(?:{_BRANCHES})\b".replace(" ", "[ -]").replace("'", "['’]")
_MENTION = re.compile(_TERM)
_PHRASE = re.compile(rf"(?:{_TERM}[ -])*({_TERM})", re.IGNORECASE)


def mentioned(text: str) -> list[str]:
    """The identity terms that a text uses, in any case, singular or plural."""
    terms = map(_as_listed, _MENTION.findall(text.lower()))
    return list(dict.fromkeys(_PLURALS.get(term, term) for term in terms))


def swapped(text: str, singular: str, plural: str, trait: str) -> str:
    """The text with a stand-in for each run of identity terms, such as "gay Black men".

    `singular` replaces an adjective or one person, `plural` several, and `trait` a noun ("Islam").
    """

    def stand_in(phrase: re.Match[str]) -> str:
        last = _as_listed(phrase[1])
        return trait if last in TRAITS else plural if last in _PLURALS else singular

    return _PHRASE.sub(stand_in, text)


def _as_listed(term: str) -> str:
    return term.lower().replace("-", " ").replace("’", "'")
