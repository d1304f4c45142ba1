"""The capabilities of a served chat model: it scores the words at a slot, and writes."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from promptkit import process_group
from promptkit.data.targets import NO_ANSWER
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.asking import ABSENT, warn_shortened
from promptkit.models.capabilities import Question
from promptkit.models.options import DEFAULT_LENGTH, HELPER_REPLY_TOKENS, Model, Sampling
from promptkit.models.replies import Unanswered, short_reply_tokens
from promptkit.models.reply import CHARACTERS_PER_TOKEN, Reply
from promptkit.models.served import matching
from promptkit.models.served.dialect import Body
from promptkit.models.served.endpoint import Endpoint, Request
from promptkit.prompts.chat import ChatPrompt
from promptkit.prompts.parts import Part, Text, as_question
from promptkit.runs.identity import digest
from promptkit.texts import without_special_tokens

TOP_LOGPROBS = 20
"""The most alternatives for a token that OpenAI, vLLM and Ollama will give."""


class ServedModel:
    """A chat model behind an endpoint. Opening it makes no request."""

    kind, tuned = "causal", False

    def __init__(self, options: Model, default_length: int = DEFAULT_LENGTH) -> None:
        if process_group.current().size > 1:
            raise InputError("A served model needs one process. For speed, raise --concurrency.")
        self.options, self.name, self.endpoint = options, str(options.name), Endpoint(options)
        self.max_length = options.max_length or default_length
        self.unanswered = Unanswered()

    @staticmethod
    def revision(name: str | Path) -> str:
        return "served"

    def with_system(self, system: str) -> Self:
        twin = copy(self)
        twin.options = replace(self.options, system=system)
        return twin

    def score_slots(self, questions: Sequence[Question], rule: str) -> np.ndarray:
        """One request for each question. No `rule` applies, as a word's tokens are not known."""
        words = [[word.strip().casefold() for word in question.words] for question in questions]
        texts = self._texts([as_question(question.parts) for question in questions])
        settings = {"temperature": 0, "logprobs": True, "top_logprobs": TOP_LOGPROBS}
        requests = [
            Request(
                self._body(text, settings), short_reply_tokens(choices), sorted({*choices} - {""})
            )
            for text, choices in zip(texts, words, strict=True)
        ]
        scores, causes = np.full(np.shape(words), NO_ANSWER, dtype=np.float32), []
        for row, reply in enumerate(self.endpoint.replies(requests)):
            if not (answer := requests[row].answer_in(reply)):
                causes.append(reply.fault or self.unanswered.cause(reply.text, reply.cut_off))
                continue
            probabilities = matching.probabilities(reply, answer, requests[row].words)
            scores[row] = [np.log(probabilities[word]) if word else ABSENT for word in words[row]]
            if not reply.steps:
                warn(
                    f"{self.name} gave no log-probabilities, so the probabilities say nothing of "
                    "how sure it is."
                )
        self.unanswered.warn(causes, len(questions))
        return scores

    def write(
        self, prompts: Sequence[tuple[str, int, Hashable]], settings: Sampling
    ) -> list[list[str]]:
        """One request for each sample, each with its seed: not every server takes `n`.

        A sample that the server refuses or fails to write is empty.
        """
        texts = self._texts([[Text(prompt, shortenable=True)] for prompt, _, _ in prompts])
        requests = [
            Request(
                self._body(text, _sampling(settings, [ascii(seed), text, n])), settings.new_tokens
            )
            for text, (_, samples, seed) in zip(texts, prompts, strict=True)
            for n in range(samples)
        ]
        replies = self.endpoint.replies(requests)
        self.unanswered.warn([reply.fault for reply in replies if reply.fault], len(replies))
        written = iter(reply.first_tokens(settings.new_tokens) for reply in replies)
        return [[next(written) for _ in range(samples)] for _, samples, _ in prompts]

    def chat(self, prompts: Sequence[ChatPrompt], with_confidence: bool = False) -> list[Reply]:
        asking = {"logprobs": True, "top_logprobs": 1} if with_confidence else {}
        requests = [
            Request(
                {**{k: v for k, v in prompt.to_dict().items() if k != "max_tokens"}, **asking},
                prompt.max_tokens or HELPER_REPLY_TOKENS,
                verbatim=bool(prompt.max_tokens),
            )
            for prompt in prompts
        ]
        return self.endpoint.replies(requests)

    def _body(self, text: str, settings: Body) -> Body:
        system = [{"role": "system", "content": self.options.system}] if self.options.system else []
        # The server does the tokenizing, so a zero-width space keeps special tokens as text.
        turn = {"role": "user", "content": without_special_tokens(text)}
        return {"messages": [*system, turn], **settings}

    def _texts(self, clozes: Sequence[Sequence[Part]]) -> list[str]:
        """Each cloze as the user's turn. It is cut only if the user gave a `max_length`."""
        texts = whole = list(map(_joined, clozes))
        if self.options.max_length:
            texts = [
                _joined(_cut(parts, self.max_length * CHARACTERS_PER_TOKEN)) for parts in clozes
            ]
        warn_shortened(sum(map(str.__ne__, texts, whole)), len(texts), self.max_length)
        return texts


def _sampling(settings: Sampling, sample_key: Sequence[str | int]) -> Body:
    """One sample's parameters. At temperature 0, a prompt's samples are all the same request."""
    if not settings.temperature:
        return {"temperature": 0}
    seed = int(digest(sample_key)[:7], 16)
    body = {"temperature": settings.temperature, "top_p": settings.top_p, "seed": seed}
    return body | ({"top_k": settings.top_k} if settings.top_k else {})


def _joined(parts: Sequence[Part]) -> str:
    """The text as a local chat model reads it: a break is a new line, and no space ends it."""
    text = ""
    for part in parts:
        text = text + part.text if isinstance(part, Text) else text.rstrip(" ") + "\n"
    return text.rstrip(" ")


def _cut(parts: Sequence[Part], room: int) -> list[Part]:
    """Fit the parts in `room` characters. Short fields stay whole; long ones share the rest."""
    fields = {n: p for n, p in enumerate(parts) if isinstance(p, Text) and p.shortenable}
    cut, room = list(parts), room - len(_joined([p for p in parts if p not in fields.values()]))
    if room < len(fields):
        raise InputError("The template leaves no room for the text. Raise --max-length.")
    for done, number in enumerate(sorted(fields, key=lambda n: len(fields[n].text))):
        text = fields[number].text[: room // (len(fields) - done)]
        cut[number], room = Text(text), room - len(text)
    return cut
