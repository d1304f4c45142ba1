"""The decoding loop of a causal model: batching requests, and drawing their tokens."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from os.path import commonprefix
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import Cache

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.local.fast import architectures, packing
from promptkit.models.local.fast.shared_start import SharedStartSteps, StartCache
from promptkit.models.local.generation.continuation import Continuation, Request
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling
from promptkit.models.tokens.frames import Ids

Key = TypeVar("Key")
Rows = list[Continuation]
Processor = Callable[[Tensor, Tensor], Tensor]
"""A transformers logits processor: the tokens so far and the scores, to new scores."""
Stepper = Callable[[Tensor], Tensor]
"""From (samples, tokens) to (samples, vocabulary) logits. Each call has one more token."""

_CACHE_TOKENS = 16_384
"""The tokens in a batch of replies. Their keys and values are about the size of the weights."""
_EXPECTED_TOKENS = 96
"""What a batch leaves room for at first, since most replies end far below their limit."""


class PaddedSteps:
    """Next-token logits for any architecture. Samples of one prompt read it once."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._mask, self._slots = model, Tensor(), dict[Continuation, int]()
        self._cache: Cache | None = None

    def __call__(self, rows: Rows) -> tuple[Rows, Tensor]:
        if self._cache is None:
            numbers = {ids: n for n, ids in enumerate(dict.fromkeys(row.ids for row in rows))}
            self._mask = _left_padded(self._model, [(1,) * len(ids) for ids in numbers], 0)
            slots = [numbers[row.ids] for row in rows]
            logits = self._run(_left_padded(self._model, list(numbers)))[slots]
            self._keep(rows, slots)
            return rows, logits
        if len(rows) < len(self._slots):
            self._keep(rows, [self._slots[row] for row in rows])
        self._mask = pad(self._mask, (0, 1), value=1)
        return rows, self._run(self._mask.new_tensor([row.ids[-1:] for row in rows]))

    def _keep(self, rows: Rows, slots: list[int]) -> None:
        assert self._cache is not None
        self._cache.reorder_cache(cast(torch.LongTensor, self._mask.new_tensor(slots)))
        self._mask, self._slots = self._mask[slots], {row: n for n, row in enumerate(rows)}

    def _run(self, ids: Tensor) -> Tensor:
        output = self._model.network(
            ids,
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            use_cache=True,
            logits_to_keep=1,
            **{architectures.CACHE: self._cache},
        )
        self._cache = output[architectures.CACHE]
        return output.logits[:, -1]


def draw(logits: Tensor, sampling: Sampling, uniform: Callable[[list[int]], Tensor]) -> Tensor:
    """One token for each row, from its nucleus. `uniform` draws a number for each given row.

    A draw from the whole distribution is repeated if the likelier tokens already make up top-p.
    That is exact, and saves sorting the vocabulary.
    """
    if not sampling.temperature:
        return logits.argmax(dim=-1)
    if sampling.top_k:
        threshold = logits.topk(min(sampling.top_k, logits.shape[-1])).values[:, -1:]
        logits = logits.masked_fill(logits < threshold, -torch.inf)
    probs = (logits / sampling.temperature).softmax(-1)
    cumulative, tokens = probs.cumsum(-1), probs.argmax(dim=-1)
    pending = list(range(len(probs)))
    while pending:
        rows = torch.tensor(pending, device=probs.device)
        row_probs, points = probs[rows], uniform(pending).to(probs)[:, None] * cumulative[rows, -1:]
        drawn = torch.searchsorted(cumulative[rows], points, right=True)
        drawn = drawn.clamp(max=probs.shape[1] - 1)
        drawn_prob = row_probs.gather(1, drawn)
        likelier_mass = (row_probs * (row_probs > drawn_prob)).sum(dim=1)
        accepted = ((likelier_mass < sampling.top_p) & (drawn_prob[:, 0] > 0)).tolist()
        tokens[rows] = drawn[:, 0]
        pending = [row for row, is_done in zip(pending, accepted, strict=True) if not is_done]
    return tokens


@torch.no_grad()
def write(
    model: LanguageModel,
    requests: Mapping[Key, Request],
    sampling: Sampling,
    processors: Sequence[Processor] = (),
    stepper: Callable[[], Stepper] | None = None,
    start_cache: StartCache | None = None,
) -> Iterator[tuple[Key, Rows]]:
    """Each request's samples, as its batch ends. A custom `stepper` gets one request at a time."""
    model.require_head()
    network, pending, start, budget = model.network, dict[Key, Rows](), Ids(), 0
    for key, request in requests.items():
        generator = torch.Generator().manual_seed(request.seed)
        pending[key] = [Continuation(model, request, generator) for _ in range(request.samples)]
    if model.fast and not stepper:
        one_each = all(request.samples == 1 for request in requests.values())
        budget = max(devices.token_budget(network), _CACHE_TOKENS * one_each)
        if one_each and architectures.shares_prefixes(model.config):
            start = Ids(commonprefix([request.prompt[:-1] for request in requests.values()]))
    start_cache = start_cache or StartCache()

    def steps() -> Callable[[Rows], tuple[Rows, Tensor]]:
        if stepper:
            step = stepper()
            return lambda rows: (rows, step(_left_padded(model, [row.ids for row in rows])))
        if start:
            return SharedStartSteps(network, start_cache.layers(network, start))
        return PaddedSteps(model)

    def write_batch(batch: Sequence[Rows]) -> None:
        step = steps()
        # A prompt's samples share their random numbers, so they leave the batch together.
        while batch := [samples for samples in batch if not all(row.is_done for row in samples)]:
            size = max(len(samples) * (len(samples[0].ids) - len(start)) for samples in batch)
            if batch[1:] and len(batch) * size > budget:
                return  # These have outgrown the batch, and go on in smaller ones.
            _add_tokens(model, *step(list(chain(*batch))), sampling, processors)

    while keys := list(pending):
        sizes = [_expected_size(samples, len(start)) for samples in pending.values()]
        for numbers in packing.batches(sizes, True, budget):
            batch = {keys[number]: pending[keys[number]] for number in numbers}
            list(devices.in_halves(network, list(batch.values()), write_batch))
            done = [key for key in batch if all(row.is_done for row in batch[key])]
            yield from ((key, pending.pop(key)) for key in done)


def _expected_size(samples: Rows, shared: int) -> int:
    """The tokens to allow for in a batch. Its floor bounds the rows, and so the logits."""
    prompt, row = len(samples[0].request.prompt), samples[0]
    expected = min(row.limit, 2 * (len(row.ids) - prompt) + _EXPECTED_TOKENS)
    return max(len(samples) * (prompt - shared + expected), _EXPECTED_TOKENS)


def _add_tokens(
    model: LanguageModel,
    rows: Rows,
    logits: Tensor,
    sampling: Sampling,
    processors: Sequence[Processor],
) -> None:
    def uniform(numbers: list[int]) -> Tensor:
        return torch.cat([torch.rand(1, generator=rows[n].generator) for n in numbers])

    logits = logits.float()
    for process in processors:
        logits = process(_left_padded(model, [row.ids for row in rows]), logits)
    logits = logits[:, : len(model.tokenizer)]
    if any(row.matcher for row in rows):
        banned = np.stack([row.banned(logits.shape[1]) for row in rows])
        logits = logits.masked_fill(torch.as_tensor(banned, device=logits.device), -torch.inf)
    if (log_probs := logits.log_softmax(-1)).isnan().any():  # `draw` would never find a nucleus.
        raise InputError(f"{model.name} gave NaN or infinity. Use --dtype float32 or bfloat16.")
    tokens = draw(logits, sampling, uniform)
    drawn = log_probs.gather(1, tokens[:, None])[:, 0]
    for row, token, log_prob in zip(rows, tokens.tolist(), drawn.tolist(), strict=True):
        row.add(token, log_prob)


def _left_padded(model: LanguageModel, texts: Sequence[Ids], filler: int | None = None) -> Tensor:
    width, filler = max(map(len, texts)), model.start_token_id if filler is None else filler
    padded = [(filler,) * (width - len(ids)) + ids for ids in texts]
    return torch.tensor(padded, device=model.network.device)


def decoded(model: LanguageModel, prompt: Ids, continuation: Ids) -> str:
    """The continuation's text with its leading space, which decoding it alone might drop."""
    before, whole = (
        model.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for ids in (prompt, prompt + continuation)
    )
    return whole[len(before) :]
