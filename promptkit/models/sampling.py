"""Writing continuations with a causal model. A prompt is encoded once for all its samples."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from promptkit.models.frames import Ids
from promptkit.models.language_model import LanguageModel
from promptkit.models.options import Sampling

Processor = Callable[[Any, Any], Any]
"""A transformers logits processor: the tokens so far and the scores, to new scores."""


class Stepper(Protocol):
    def __call__(self, written: Tensor) -> Tensor:
        """(samples, vocabulary) logits, given (samples, tokens): each call has one more token."""


class CachedSteps:
    def __init__(self, network: Any) -> None:
        self._network, self._cache = network, None

    def __call__(self, written: Tensor) -> Tensor:
        if self._cache is not None:
            return self._network(written[:, -1:], cache=self._cache, use_cache=True).logits[:, -1]
        output = self._network(written[:1], use_cache=True, logits_to_keep=1)
        output.cache.batch_repeat_interleave(len(written))
        self._cache = output.cache
        return output.logits[:, -1].repeat(len(written), 1)


def draw(logits: Tensor, sampling: Sampling, generator: torch.Generator) -> Tensor:
    """One token for each row, from its nucleus.

    A draw from the whole distribution is repeated if the likelier tokens already make up top-p.
    That is exact, and saves sorting the vocabulary.
    """
    if not sampling.temperature:
        return logits.argmax(dim=-1)
    if sampling.top_k:
        least = logits.topk(min(sampling.top_k, logits.shape[-1])).values[:, -1:]
        logits = logits.masked_fill(logits < least, -torch.inf)
    shares = (logits / sampling.temperature).softmax(-1)
    ends, tokens = shares.cumsum(-1), shares.argmax(dim=-1)
    waiting = torch.arange(len(shares), device=shares.device)
    while len(waiting):
        own, luck = shares[waiting], torch.rand(len(waiting), 1, generator=generator).to(shares)
        drawn = torch.searchsorted(ends[waiting], luck * ends[waiting, -1:], right=True)
        drawn = drawn.clamp(max=own.shape[1] - 1)
        share = own.gather(1, drawn)
        inside = ((own * (own > share)).sum(dim=1) < sampling.top_p) & (share[:, 0] > 0)
        tokens[waiting[inside]] = drawn[inside, 0]
        waiting = waiting[~inside]
    return tokens


@torch.no_grad()
def write(
    model: LanguageModel,
    prompt: Ids,
    count: int,
    sampling: Sampling,
    seed: int,
    processors: Sequence[Processor] = (),
    step: Stepper | None = None,
) -> list[Ids]:
    """`count` continuations, each without its end-of-text token."""
    model.require_head()
    network, generator = model.network, torch.Generator().manual_seed(seed)
    configured = network.generation_config.eos_token_id
    ends = {
        model.tokenizer.eos_token_id,
        *(configured if isinstance(configured, list) else [configured]),
    }
    written = torch.tensor([prompt or (model.opener,)] * count, device=network.device)
    start, step = written.shape[1], step or CachedSteps(network)
    for _ in range(sampling.new_tokens):
        logits = step(written).float()
        for process in processors:
            logits = process(written, logits)
        tokens = draw(logits[:, : len(model.tokenizer)], sampling, generator)
        written = torch.cat([written, tokens[:, None]], dim=1)
        if all(ends.intersection(row) for row in written[:, start:].tolist()):
            break
    rows = written[:, start:].tolist()
    return [tuple(row[: next((n for n, t in enumerate(row) if t in ends), None)]) for row in rows]


def decoded(model: LanguageModel, prompt: Ids, continuation: Ids) -> str:
    """With its leading space, which some tokenizers drop from a text of its own."""
    before, whole = (
        model.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for ids in (prompt, prompt + continuation)
    )
    return whole[len(before) :]
