"""The capabilities of a served chat model: it scores the words at a slot, and writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from promptkit import process_group
from promptkit.errors import InputError
from promptkit.feedback import Tally, warn
from promptkit.models.asking import ABSENT, warn_shortened
from promptkit.models.capabilities import Question
from promptkit.models.options import DEFAULT_LENGTH, Model, Sampling
from promptkit.models.served import matching
from promptkit.prompts.parts import Part, Text, as_question
from promptkit.runs.identity import digest

LISTED = 20
"""The most alternatives for a token that OpenAI, vLLM and Ollama will give."""
_WORD_TOKENS = 12
"""How much of an answer is read where its first token may not tell the words apart."""
_CHARACTERS_A_TOKEN = 4
_NO_WORD = (
    "got an answer with none of the label words, so their labels mean nothing. "
    "Name the words in the template, and ask for one word."
)
_UNLISTED = (
    f"had a label word outside the server's {LISTED} likeliest tokens. "
    "It got half the least probability there."
)
_TIED = "got an answer that fits two label words. Choose words that start differently."


class ServedModel:
    """Opening one makes no request."""

    kind, tuned = "causal", False

    def __init__(self, options: Model, default_length: int = DEFAULT_LENGTH) -> None:
        from promptkit.models.served.endpoint import Endpoint  # openai is slow to import.

        if process_group.current().size > 1:
            raise InputError("A served model needs one process. For speed, raise --concurrency.")
        self.options, self.name, self.endpoint = options, str(options.name), Endpoint(options)
        self.max_length = options.max_length or default_length

    @staticmethod
    def revision(name: str) -> str:
        return "served"

    def score_slots(self, questions: Sequence[Question], rule: str) -> np.ndarray:
        """One request for each question. No `rule` applies, as a word's tokens are not known."""
        words = [[matching.plain(word.strip()) for word in one.words] for one in questions]
        distinct = [sorted(set(filter(None, own))) for own in words]
        texts = self._texts([as_question(one.parts) for one in questions])
        asking = {"temperature": 0, "logprobs": True, "top_logprobs": LISTED}
        requests = [
            self._request(text, _WORD_TOKENS if _start_alike(own) else 1, **asking)
            for text, own in zip(texts, distinct, strict=True)
        ]
        matches = self._matches(self.endpoint.answers(requests), distinct)
        scores = [
            [np.log(match.found.get(word, match.floor)) if word else ABSENT for word in own]
            for match, own in zip(matches, words, strict=True)
        ]
        return np.array(scores, dtype=np.float32)

    def write(
        self, asked: Sequence[tuple[str, int, object]], settings: Sampling
    ) -> list[list[str]]:
        """One request for each sample, with a seed of its own: not every server takes `n`."""
        drawing: dict[str, Any] = {"temperature": settings.temperature, "top_p": settings.top_p}
        drawing |= {"top_k": settings.top_k} if settings.top_k else {}
        texts, requests = self._texts([[Text(one[0], shortenable=True)] for one in asked]), []
        for text, (_, samples, seed) in zip(texts, asked, strict=True):
            for sample in range(samples):
                # With no randomness, the samples are all the same request.
                own = int(digest([ascii(seed), text, sample])[:7], 16) * bool(settings.temperature)
                requests.append(self._request(text, settings.new_tokens, seed=own, **drawing))
        answers = iter(self.endpoint.answers(requests))
        return [[next(answers)["text"] for _ in range(samples)] for _, samples, _ in asked]

    def _request(self, text: str, tokens: int, **settings: Any) -> dict[str, Any]:
        system = [{"role": "system", "content": self.options.system}] if self.options.system else []
        messages = [*system, {"role": "user", "content": text}]
        return {"messages": messages, "max_tokens": tokens, **settings}

    def _texts(self, asked: Sequence[Sequence[Part]]) -> list[str]:
        """Each user's turn. A row is sent whole unless the user gave a `max_length`."""
        texts = whole = list(map(_joined, asked))
        if self.options.max_length:
            texts = [_joined(_cut(parts, self.max_length * _CHARACTERS_A_TOKEN)) for parts in asked]
        warn_shortened(sum(map(str.__ne__, texts, whole)), len(texts), self.max_length)
        return texts

    def _matches(
        self, answers: list[dict[str, Any]], words: list[list[str]]
    ) -> list[matching.Match]:
        matches, unlisted = [], 0
        for answer, own in zip(answers, words, strict=True):
            if answer["steps"]:
                matches.append(matching.in_tokens(answer["steps"], own))
                unlisted += 0 < len(matches[-1].found) < len(own)
            else:
                matches.append(matching.in_text(answer["text"], own))
                warn(
                    f"{self.name} gave no log-probabilities, so its text answer was used. The "
                    "probabilities then say nothing of how sure it is."
                )
        counts = {_NO_WORD: sum(not match.found for match in matches), _UNLISTED: unlisted}
        for what, count in (counts | {_TIED: sum(match.tied for match in matches)}).items():
            if count:
                warn(Tally(count, len(matches), what))
        return matches


def _start_alike(words: Sequence[str]) -> bool:
    """Whether two of the sorted words may well share their first token."""
    return any(later.startswith(word[:2]) for word, later in zip(words, words[1:], strict=False))


def _joined(parts: Sequence[Part]) -> str:
    """The text as a local chat model reads it: a break is a new line, and no space ends it."""
    text = ""
    for part in parts:
        text = text + part.text if isinstance(part, Text) else text.rstrip(" ") + "\n"
    return text.rstrip(" ")


def _cut(parts: Sequence[Part], room: int) -> list[Part]:
    """Short fields stay whole, and the long ones share the characters that are left."""
    fields = {n: own for n, own in enumerate(parts) if isinstance(own, Text) and own.shortenable}
    kept, room = list(parts), room - len(_joined([p for p in parts if p not in fields.values()]))
    if room < len(fields):
        raise InputError("The template leaves no room for the text. Raise --max-length.")
    for done, number in enumerate(sorted(fields, key=lambda n: len(fields[n].text))):
        text = fields[number].text[: room // (len(fields) - done)]
        kept[number], room = Text(text), room - len(text)
    return kept
