"""Label words' probabilities from an answer's likeliest tokens, with no tokenizer to consult."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import exp

Step = tuple[str, Sequence[tuple[str, float]]]
"""The token that the model wrote, and the likeliest tokens there with their log-probabilities."""

_LEAST = 1e-12
"""Stands for OpenAI's log-probability of -9999, which would swamp any loss."""
_UNSAID = 0.01
"""With no log-probabilities, a word's weight against the one that the answer names."""


@dataclass
class Match:
    """What one answer says of its question's words, each in its `plain` form."""

    floor: float
    """The probability of a word that was not found."""
    found: dict[str, float] = field(default_factory=dict)
    tied: bool = False
    """Whether the answer itself ended before it told two words apart."""


def plain(text: str) -> str:
    """One form for a word's spellings: any case, and any space, quote or bold mark before it."""
    return text.lstrip(" \t\r\n*\"'`▁Ġ").casefold()


def in_text(text: str, words: Collection[str]) -> Match:
    """The first of the words that the text names."""
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    # Only Latin letters bound a word, since some scripts put no spaces around one.
    said = re.search(f"(?<![a-z0-9])({longest_first})(?![a-z0-9])", text.casefold())
    return Match(_UNSAID, {said[0]: 1.0} if said else {})


def in_tokens(steps: Sequence[Step], words: Collection[str]) -> Match:
    """Follow the answer token by token. Each rival token counts for the word that it would begin.

    So a word's spellings are summed, and words that start alike part where the answer does.
    """
    first = [exp(log_prob) for _, log_prob in steps[0][1]]
    # An unlisted token is no likelier than the last listed one, or than all that is left over.
    match, before, reached = Match(min([*first, max(1 - sum(first), 1e-6)])), "", 1.0
    for number, (written, rivals) in enumerate(steps, 1):
        begun = {token: _begun(plain(before + token), words) for token, _ in rivals}
        onward, so_far = 0.0, plain(before + written)
        goes_on = number < len(steps) and any(w != so_far and w.startswith(so_far) for w in words)
        for token, log_prob in rivals:
            if token == written and goes_on:
                onward += exp(log_prob)
                continue
            # Beside "Negative", a listed "N" is more likely the start of some other word.
            longer = [other for other in begun if other != token and other.startswith(token)]
            own = [word for word in begun[token] if not any(word in begun[o] for o in longer)]
            own = begun[token] if plain(before + token) in words or not token.strip() else own
            match.tied |= token == written and len(own) > 1
            for word in own:
                share = reached * exp(log_prob) / len(own)
                match.found[word] = match.found.get(word, 0) + max(share, _LEAST)
        if not goes_on:
            break
        before, reached = before + written, reached * onward
    match.floor = max(min([match.floor, *match.found.values()]), _LEAST) / 2
    return match


def _begun(text: str, words: Collection[str]) -> list[str]:
    """The word that `text` is, or else those that it begins, or else the one that it opens with."""
    if text in words:
        return [text]
    whole = [word for word in words if text.startswith(word) and not text[len(word)].isalnum()]
    return [word for word in words if text and word.startswith(text)] or sorted(whole)[-1:]
