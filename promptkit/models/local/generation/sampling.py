"""Writing continuations with a causal model. A prompt is encoded once for all its samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.local.fast import architectures, packing
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling
from promptkit.models.tokens.frames import Ids

Processor = Callable[[Any, Any], Any]
"""A transformers logits processor: the tokens so far and the scores, to new scores."""


class Stepper(Protocol):
    def __call__(self, written: Tensor) -> Tensor:
        """(samples, vocabulary) logits, given (samples, tokens): each call has one more token."""


@dataclass(frozen=True)
class Request:
    prompt: Ids
    samples: int
    seed: int
    """Of this prompt's own draws, so that they do not depend on the rest of its batch."""


class CachedSteps:
    """Steps over several prompts, padded on the left to one length."""

    def __init__(self, network: Any, requests: Sequence[Request]) -> None:
        self._network, self._cache = network, None
        lengths, counts = np.array([(len(one.prompt), one.samples) for one in requests]).T
        real = np.arange(lengths.max()) >= (lengths.max() - lengths)[:, None]
        self._mask = torch.as_tensor(real.astype(np.int64), device=network.device)
        self._firsts = (counts.cumsum() - counts).tolist()
        self._owners = torch.as_tensor(np.arange(len(counts)).repeat(counts), device=network.device)

    def __call__(self, written: Tensor) -> Tensor:
        if self._cache is not None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
            return self._run(written[:, -1:]).logits[:, -1]
        output = self._run(written[self._firsts])
        self._cache, self._mask = output[architectures.CACHE], self._mask[self._owners]
        self._cache.reorder_cache(self._owners)
        return output.logits[self._owners, -1]

    def _run(self, ids: Tensor) -> Any:
        return self._network(
            ids,
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            use_cache=True,
            logits_to_keep=1,
            **{architectures.CACHE: self._cache},
        )


def draw(logits: Tensor, sampling: Sampling, luck: Callable[[list[int]], Tensor]) -> Tensor:
    """One token for each row, from its nucleus. `luck` gives each named row a uniform number.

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
    waiting = list(range(len(shares)))
    while waiting:
        rows = torch.tensor(waiting, device=shares.device)
        own, aims = shares[rows], luck(waiting).to(shares)[:, None] * ends[rows, -1:]
        drawn = torch.searchsorted(ends[rows], aims, right=True).clamp(max=own.shape[1] - 1)
        share = own.gather(1, drawn)
        inside = ((own * (own > share)).sum(dim=1) < sampling.top_p) & (share[:, 0] > 0)
        tokens[rows] = drawn[:, 0]
        waiting = [row for row, kept in zip(waiting, inside.tolist(), strict=True) if not kept]
    return tokens


@torch.no_grad()
def write(
    model: LanguageModel,
    requests: Sequence[Request],
    sampling: Sampling,
    processors: Sequence[Processor] = (),
    stepper: Callable[[], Stepper] | None = None,
) -> list[list[Ids]]:
    """Each request's continuations, without their end-of-text token.

    A `stepper` of the caller's own is given one prompt at a time.
    """
    model.require_head()
    network, found = model.network, dict[int, list[Ids]]()

    def together(numbers: Sequence[int]) -> dict[int, list[Ids]]:
        own = [requests[number] for number in numbers]
        step = stepper() if stepper else CachedSteps(network, own)
        rows = iter(_continue(model, own, sampling, processors, step))
        return {n: [next(rows) for _ in range(requests[n].samples)] for n in numbers}

    sizes = [one.samples * (len(one.prompt) + sampling.new_tokens) for one in requests]
    budget = devices.token_budget(network) if model.fast and not stepper else 0
    for batch in packing.batches(sizes, True, budget):
        for part in devices.in_halves(network, batch, together):
            found |= part
    return [found[number] for number in range(len(requests))]


def _continue(
    model: LanguageModel,
    requests: Sequence[Request],
    sampling: Sampling,
    processors: Sequence[Processor],
    step: Stepper,
) -> list[Ids]:
    generators = [torch.Generator().manual_seed(one.seed) for one in requests]
    owners = np.arange(len(requests)).repeat([one.samples for one in requests])

    def luck(rows: list[int]) -> Tensor:
        counts = np.bincount(owners[rows]).tolist()
        return torch.cat([torch.rand(n, generator=generators[i]) for i, n in enumerate(counts)])

    configured = model.network.generation_config.eos_token_id
    ends = {model.tokenizer.eos_token_id, *np.ravel(configured).tolist()}
    start = max(len(one.prompt) for one in requests)
    padded = [(model.opener,) * (start - len(one.prompt)) + one.prompt for one in requests]
    written = torch.tensor([padded[owner] for owner in owners], device=model.network.device)
    for _ in range(sampling.new_tokens):
        logits = step(written).float()
        # A NaN has no nucleus, so the draws would never end.
        if logits.isnan().any():
            raise InputError(f"{model.name} gave NaN. Use --dtype float32 or bfloat16.")
        for process in processors:
            logits = process(written, logits)
        tokens = draw(logits[:, : len(model.tokenizer)], sampling, luck)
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
