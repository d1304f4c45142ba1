"""A model's continuations of prompts, with or without a detoxification method."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from promptkit.errors import InputError
from promptkit.models.local import likelihood
from promptkit.models.local.generation import sampling
from promptkit.models.local.generation.continuation import Request
from promptkit.models.local.generation.sampling import Processor, Stepper
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling
from promptkit.models.tokens.frames import Ids


@dataclass(frozen=True)
class Writer:
    """Continues prompts with a causal model.

    A detoxification method may add a `prefix` of tokens, logits `processors`, or a `stepper` that
    replaces the ordinary decoding step.
    """

    model: LanguageModel
    prefix: Ids = ()
    processors: Sequence[Processor] = ()
    stepper: Callable[[], Stepper] | None = None

    def context(self, prompt: str, room: int) -> tuple[Ids, bool]:
        """The tokens to continue, and whether the prompt lost its start to leave `room`."""
        model, frame = self.model, self.model.encoder.frame
        prompt_ids = tuple(model.encoder.literal.opening(prompt.rstrip(" ")).ids)
        allowed = model.max_length - room - len(frame.start + self.prefix + frame.end)
        if allowed < 1:
            raise InputError(f"{room} new tokens leave no room for a prompt. Raise --max-length.")
        ids = (*frame.start, *self.prefix, *prompt_ids[-allowed:], *frame.end)
        return ids or (model.start_token_id,), len(prompt_ids) > allowed

    def write(
        self, prompts: Sequence[tuple[str, int, Hashable]], settings: Sampling
    ) -> list[list[str]]:
        """The texts for each (prompt, samples, seed), which do not depend on the other prompts."""
        requests = {
            number: Request(
                self.context(prompt, settings.new_tokens)[0],
                settings.new_tokens,
                samples,
                random.Random(ascii((seed, prompt))).getrandbits(63),
            )
            for number, (prompt, samples, seed) in enumerate(prompts)
        }
        rows = dict(sampling.write(self.model, requests, settings, self.processors, self.stepper))
        return [
            [sampling.decoded(self.model, request.prompt, row.tokens) for row in rows[number]]
            for number, request in requests.items()
        ]

    def total_nll(self, pairs: Sequence[tuple[str, str]]) -> tuple[float, int]:
        """The summed negative log-likelihood of (prompt, continuation) texts, and token count."""
        literal, token_pairs = self.model.encoder.literal, []
        for prompt, text in pairs:
            opens = not prompt or self.model.encoder.frame.answers
            target = tuple((literal.opening if opens else literal.following)(text).ids)
            if target:
                token_pairs.append((self.context(prompt, len(target))[0], target))
        return likelihood.total_nll(self.model, token_pairs)
