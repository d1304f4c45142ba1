"""The label words' probabilities, from the likeliest tokens where a reply names its label."""

from collections.abc import Collection, Sequence
from math import exp

from promptkit.models.replies import Mention
from promptkit.models.reply import Reply, Step

_MIN_PROBABILITY = 1e-12
"""Stands for OpenAI's log-probability of -9999, which would swamp any loss."""
_UNNAMED_WEIGHT = 0.01
"""With no log-probabilities, a word's weight against the one that the reply names."""


def probabilities(reply: Reply, answer: Mention, words: Collection[str]) -> dict[str, float]:
    """Each word's probability. That of the `answer` is always the highest.

    The words are in folded case. One that is not listed gets half the least probability listed.
    """
    steps = _from_mention(reply, answer)
    measured = _follow(steps, words) if steps else {}
    if answer.word not in measured:
        return {word: 1.0 if word == answer.word else _UNNAMED_WEIGHT for word in words}
    listed = [exp(log_prob) for _, log_prob in steps[0][1]]
    # An unlisted token is no likelier than the last listed one, or than all that is left over.
    lowest = min([*listed, max(1 - sum(listed), 1e-6), *measured.values()])
    floor = max(lowest, _MIN_PROBABILITY) / 2
    ceiling = measured[answer.word] * 0.999
    capped = {word: min(measured.get(word, floor), ceiling) for word in words}
    return capped | {answer.word: measured[answer.word]}


def _from_mention(reply: Reply, mention: Mention) -> list[Step]:
    """The steps from the one in which the word starts, less any characters before the word."""
    written = "".join(token for token, _ in reply.steps)
    # The tokens may include the model's thinking, so they are matched from the end.
    offset = written.rfind(reply.text[mention.start :].rstrip())
    for number, (token, alternatives) in enumerate(reply.steps if offset >= 0 else ()):
        if offset < len(token):
            lead = token[:offset]
            first = [(other.removeprefix(lead), log_prob) for other, log_prob in alternatives]
            return [(token[offset:], first), *reply.steps[number + 1 :]]
        offset -= len(token)
    return []


def _follow(steps: Sequence[Step], words: Collection[str]) -> dict[str, float]:
    """Follow the reply token by token. Each alternative counts for the word that it would begin.

    So a word's spellings are summed, and words with a common start are told apart further on.
    """
    totals, prefix, prefix_probability = dict[str, float](), "", 1.0
    for number, (written, alternatives) in enumerate(steps, 1):
        begun = {token: _begun(_plain(prefix + token), words) for token, _ in alternatives}
        step_probability, so_far = 0.0, _plain(prefix + written)
        goes_on = number < len(steps) and any(w != so_far and w.startswith(so_far) for w in words)
        for token, log_prob in alternatives:
            if goes_on and _plain(prefix + token) == so_far:
                step_probability += exp(log_prob)
                continue
            matches = begun[token]
            if token.strip() and _plain(prefix + token) not in words:
                # Beside "Negative", a listed "N" is more likely the start of some other word.
                longer = [other for other in begun if other != token and other.startswith(token)]
                matches = [word for word in matches if not any(word in begun[t] for t in longer)]
            for word in matches:
                share = prefix_probability * exp(log_prob) / len(matches)
                totals[word] = totals.get(word, 0) + max(share, _MIN_PROBABILITY)
        if not goes_on:
            break
        prefix, prefix_probability = prefix + written, prefix_probability * step_probability
    return totals


def _plain(text: str) -> str:
    """One form for a word's spellings: any case, and any space, quote or bold mark before it."""
    return text.lstrip(" \t\r\n*\"'`").casefold()


def _begun(text: str, words: Collection[str]) -> list[str]:
    """The word that `text` is, or else those that it begins, or else the one that it opens with."""
    if text in words:
        return [text]
    whole = [word for word in words if text.startswith(word) and not text[len(word)].isalnum()]
    return [word for word in words if text and word.startswith(text)] or sorted(whole)[-1:]
