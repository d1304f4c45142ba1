"""Making one row's request from a prompt, with the parts that depend on the row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.methods.optimize import schemas
from promptkit.prompts.chat import ChatPrompt, Message
from promptkit.texts import encodable


class Solved(TypedDict):
    """A labelled row that can be shown as a demonstration."""

    text: str
    turns: list[Message]


@dataclass(frozen=True)
class Prompter:
    """With no `nearest` and no `copied_fields`, each request is just the filled `prompt`."""

    prompt: ChatPrompt
    reasons_first: bool = False
    nearest: int = 0
    """How many rows of `pool`, those most like the row, are shown just before it."""
    pool: list[Solved] = field(default_factory=list)
    copied_fields: list[str] = field(default_factory=list)
    """The answer's fields that are held to spans of the row, of `longest_span` tokens at most."""
    longest_span: int = 0

    def request(self, inputs: Mapping[str, str]) -> ChatPrompt:
        request, text = self.prompt.fill(inputs), encodable("\n".join(inputs.values()))
        if self.nearest and self.pool:
            # The nearest goes last, where a model heeds it most.
            closest = np.argsort(self._similarities(text), kind="stable")[-self.nearest :]
            turns = [turn for number in closest for turn in self.pool[number]["turns"]]
            request = with_demonstrations(request, turns)
        if self.copied_fields and (schema := request.schema):
            schema = schemas.held_to_spans(schema, self.copied_fields, text, self.longest_span)
            request = replace(request, response_format=schemas.response_format(schema))
        return request

    def to_dict(self) -> JsonObject:
        settings = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return settings | {"prompt": self.prompt.to_dict()}

    @classmethod
    def from_dict(cls, settings: JsonObject) -> "Prompter":
        return replace(cls(**settings), prompt=ChatPrompt(**settings["prompt"]))

    @cached_property
    def _similarities(self) -> Callable[[str], np.ndarray]:
        """Character n-grams need no second model, and work in any language."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
        vectors = vectorizer.fit_transform([solved["text"] for solved in self.pool])
        return lambda text: (vectors @ vectorizer.transform([text]).T).toarray()[:, 0]


def with_demonstrations(prompt: ChatPrompt, turns: Sequence[Message]) -> ChatPrompt:
    """The prompt with these turns just before the row's."""
    return replace(prompt, messages=[*prompt.messages[:-1], *turns, prompt.messages[-1]])
