"""How sure a reply is of its label, from the likeliest tokens at the place where it names it."""

from collections.abc import Collection, Sequence
from math import exp

from promptkit.models.replies import Mention
from promptkit.models.served.reply import Reply, Step

_LEAST = 1e-12
"""Stands for OpenAI's log-probability of -9999, which would swamp any loss."""
_UNSAID = 0.01
"""With no log-probabilities, a word's weight against the one that the reply names."""


def probabilities(reply: Reply, answer: Mention, words: Collection[str]) -> dict[str, float]:
    """Each word's probability. That of the `answer` is always the highest.

    The words are in folded case. One that is not listed gets half the least probability listed.
    """
    steps = _from_mention(reply, answer)
    found = _follow(steps, words) if steps else {}
    if answer.word not in found:
        return {word: 1.0 if word == answer.word else _UNSAID for word in words}
    listed = [exp(log_prob) for _, log_prob in steps[0][1]]
    # An unlisted token is no likelier than the last listed one, or than all that is left over.
    floor = max(min([*listed, max(1 - sum(listed), 1e-6), *found.values()]), _LEAST) / 2
    most = found[answer.word] * 0.999
    return {word: min(found.get(word, floor), most) for word in words} | {
        answer.word: found[answer.word]
    }


def _from_mention(reply: Reply, mention: Mention) -> list[Step]:
    """The steps from the one in which the word starts, less any characters before the word."""
    written = "".join(token for token, _ in reply.steps)
    # The tokens may include the model's thinking, so they are matched from the end.
    place = written.rfind(reply.text[mention.start :].rstrip())
    for number, (token, rivals) in enumerate(reply.steps if place >= 0 else ()):
        if place < len(token):
            lead = token[:place]
            first = [(rival.removeprefix(lead), log_prob) for rival, log_prob in rivals]
            return [(token[place:], first), *reply.steps[number + 1 :]]
        place -= len(token)
    return []


def _follow(steps: Sequence[Step], words: Collection[str]) -> dict[str, float]:
    """Follow the reply token by token. Each rival token counts for the word that it would begin.

    So a word's spellings are summed, and words that start alike part where the reply does.
    """
    found, before, reached = dict[str, float](), "", 1.0
    for number, (written, rivals) in enumerate(steps, 1):
        begun = {token: _begun(_plain(before + token), words) for token, _ in rivals}
        onward, so_far = 0.0, _plain(before + written)
        goes_on = number < len(steps) and any(w != so_far and w.startswith(so_far) for w in words)
        for token, log_prob in rivals:
            if goes_on and _plain(before + token) == so_far:
                onward += exp(log_prob)
                continue
            fitting = begun[token]
            if token.strip() and _plain(before + token) not in words:
                # Beside "Negative", a listed "N" is more likely the start of some other word.
                longer = [other for other in begun if other != token and other.startswith(token)]
                fitting = [word for word in fitting if not any(word in begun[t] for t in longer)]
            for word in fitting:
                share = reached * exp(log_prob) / len(fitting)
                found[word] = found.get(word, 0) + max(share, _LEAST)
        if not goes_on:
            break
        before, reached = before + written, reached * onward
    return found


def _plain(text: str) -> str:
    """One form for a word's spellings: any case, and any space, quote or bold mark before it."""
    return text.lstrip(" \t\r\n*\"'`").casefold()


def _begun(text: str, words: Collection[str]) -> list[str]:
    """The word that `text` is, or else those that it begins, or else the one that it opens with."""
    if text in words:
        return [text]
    whole = [word for word in words if text.startswith(word) and not text[len(word)].isalnum()]
    return [word for word in words if text and word.startswith(text)] or sorted(whole)[-1:]
