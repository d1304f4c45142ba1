"""One text as it is written: what it may hold next, what it probably will, and when it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from llguidance import LLMatcher

from promptkit.models.local.language_model import LanguageModel
from promptkit.models.tokens.frames import Ids

_MATCH_LENGTHS = (16, 8, 4, 3, 2, 1)


@dataclass(frozen=True)
class Request:
    prompt: Ids
    limit: int
    """The most tokens to write."""
    samples: int = 1
    seed: int = 0
    """Seeds this prompt's draws, so that they do not depend on the rest of its batch."""
    stops: Sequence[str] = ()
    grammar: LLMatcher | None = None
    raised_limit: Callable[[str], int] | None = None
    """From a text that has reached its limit, to a higher limit if it should go on."""


class Continuation:
    def __init__(self, model: LanguageModel, request: Request, generator: torch.Generator) -> None:
        self.request, self.generator, self.limit = request, generator, request.limit
        self.matcher = request.grammar.deep_copy() if request.grammar else None
        self.ids = request.prompt
        """All that the model reads. It runs past the end while its prompt's other samples go on."""
        self.tokens: Ids = ()
        """What was written, without the end-of-text token."""
        self.has_ended, self.least_log_prob = False, 0.0
        self._tokenizer, self._end_tokens = model.tokenizer, model.end_tokens

    @property
    def text(self) -> str:
        """Special tokens stay, since some models mark their thinking with them."""
        text = self._decoded()
        return text[: min((text.index(s) for s in self.request.stops if s in text), default=None)]

    def _decoded(self) -> str:
        return self._tokenizer.decode(self.tokens, clean_up_tokenization_spaces=False)

    @property
    def is_done(self) -> bool:
        has_failed = bool(self.matcher and self.matcher.is_error())
        return self.has_ended or has_failed or len(self.tokens) >= self.limit

    def banned(self, vocabulary: int) -> np.ndarray:
        """For each token, whether the grammar rules it out. One that has failed rules out none."""
        bias = self.matcher.compute_logit_bias() if self.matcher else bytes(vocabulary)
        banned = np.frombuffer(bias, np.uint8)[:vocabulary] == 0
        return banned & ~banned.all()

    def add(self, token: int, log_prob: float) -> None:
        self.ids += (token,)
        if self.is_done:
            return
        self.least_log_prob = min(self.least_log_prob, log_prob)
        if token in self._end_tokens:
            self.has_ended = True
            return
        self.tokens += (token,)
        if self.matcher:
            self.matcher.consume_token(token)
        if self.request.stops:
            self.has_ended = self.text != self._decoded()
        if len(self.tokens) == self.limit and self.request.raised_limit:
            self.limit = self.request.raised_limit(self.text)

    def draft(self, most: int) -> Ids:
        """Likely next tokens: those that the grammar forces, or else up to `most` copied ones.

        Where the last n tokens came before, the n that followed them there are copied.
        """
        room = self.limit - len(self.tokens) - 1
        if self.matcher and (forced := self.matcher.compute_ff_tokens()):
            return tuple(forced[:room])
        text = "".join(map(chr, self.ids)) if most else ""  # A string is quick to search.
        for length in _MATCH_LENGTHS:
            if text and (found := text.rfind(text[-length:], 0, -1)) >= 0:
                return tuple(islice(cycle(self.ids[found + length :]), min(length, most, room)))
        return ()
