"""A model's continuations of prompts, with or without a detoxification method."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from promptkit.errors import InputError
from promptkit.models import likelihood, sampling
from promptkit.models.frames import Ids
from promptkit.models.language_model import LanguageModel
from promptkit.models.options import Sampling
from promptkit.models.sampling import Processor, Stepper


@dataclass(frozen=True)
class Writer:
    model: LanguageModel
    prefix: Ids = ()
    processors: Sequence[Processor] = ()
    stepper: Callable[[], Stepper] | None = None

    def context(self, prompt: str, room: int) -> tuple[Ids, bool]:
        """The tokens to continue, and whether the prompt lost its start to leave `room`."""
        model, frame = self.model, self.model.encoder.frame
        own = tuple(model.encoder.literal.opening(prompt.rstrip(" ")).ids)
        allowed = model.max_length - room - len(frame.start + self.prefix + frame.end)
        if allowed < 1:
            raise InputError(f"{room} new tokens leave no room for a prompt. Raise --max-length.")
        ids = (*frame.start, *self.prefix, *own[-allowed:], *frame.end)
        return ids or (model.opener,), len(own) > allowed

    def write(self, prompt: str, settings: Sampling, seed: object) -> list[str]:
        """The same prompt and seed give the same texts, wherever the prompt stands in its file."""
        context = self.context(prompt, settings.new_tokens)[0]
        own_seed = random.Random(ascii((seed, prompt))).getrandbits(63)
        step = self.stepper() if self.stepper else None
        found = sampling.write(
            self.model, context, settings.samples, settings, own_seed, self.processors, step
        )
        return [sampling.decoded(self.model, context, ids) for ids in found]

    @torch.no_grad()
    def surprise(self, pairs: Sequence[tuple[str, str]]) -> tuple[float, int]:
        """The summed negative log-likelihood of (prompt, continuation) texts, and their tokens."""
        literal, asked = self.model.encoder.literal, []
        for prompt, text in pairs:
            opens = not prompt or self.model.encoder.frame.answers
            target = tuple((literal.opening if opens else literal.following)(text).ids)
            if target:
                asked.append((self.context(prompt, len(target))[0], target))
        found = likelihood.continuations(self.model, asked)
        return -sum(float(own.sum()) for own in found), sum(map(len, found))
