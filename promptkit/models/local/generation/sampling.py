"""Writing continuations with a causal model. A prompt is encoded once for all its samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, PreTrainedModel
from transformers.utils import ModelOutput

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.local.fast import architectures, packing
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling
from promptkit.models.tokens.frames import Ids

Processor = Callable[[Tensor, Tensor], Tensor]
"""A transformers logits processor: the tokens so far and the scores, to new scores."""
Stepper = Callable[[Tensor], Tensor]
"""From (samples, tokens) to (samples, vocabulary) logits. Each call has one more token."""


@dataclass(frozen=True)
class Request:
    prompt: Ids
    samples: int
    seed: int
    """Seeds this prompt's draws, so that they do not depend on the rest of its batch."""


class CachedSteps:
    """Steps over several prompts, padded on the left to one length."""

    def __init__(self, network: PreTrainedModel, requests: Sequence[Request]) -> None:
        self._network = network
        self._cache: Cache | None = None
        lengths, counts = np.array([(len(r.prompt), r.samples) for r in requests]).T
        is_token = np.arange(lengths.max()) >= (lengths.max() - lengths)[:, None]
        self._mask = torch.as_tensor(is_token.astype(np.int64), device=network.device)
        self._first_samples = (counts.cumsum() - counts).tolist()
        prompt_of = np.arange(len(counts)).repeat(counts)
        self._prompt_of = torch.as_tensor(prompt_of, device=network.device)

    def __call__(self, written: Tensor) -> Tensor:
        if self._cache is not None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
            return self._run(written[:, -1:])["logits"][:, -1]
        output = self._run(written[self._first_samples])
        self._cache, self._mask = output[architectures.CACHE], self._mask[self._prompt_of]
        output[architectures.CACHE].reorder_cache(self._prompt_of)
        return output["logits"][self._prompt_of, -1]

    def _run(self, ids: Tensor) -> ModelOutput:
        return self._network(
            ids,
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            use_cache=True,
            logits_to_keep=1,
            **{architectures.CACHE: self._cache},
        )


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
    requests: Sequence[Request],
    sampling: Sampling,
    processors: Sequence[Processor] = (),
    stepper: Callable[[], Stepper] | None = None,
) -> list[list[Ids]]:
    """Each request's continuations, without their end-of-text token.

    A custom `stepper` is given one prompt at a time.
    """
    model.require_head()
    network, by_request = model.network, dict[int, list[Ids]]()

    def write_batch(numbers: Sequence[int]) -> dict[int, list[Ids]]:
        group = [requests[number] for number in numbers]
        step = stepper() if stepper else CachedSteps(network, group)
        rows = iter(_continue(model, group, sampling, processors, step))
        return {n: [next(rows) for _ in range(requests[n].samples)] for n in numbers}

    sizes = [r.samples * (len(r.prompt) + sampling.new_tokens) for r in requests]
    budget = devices.token_budget(network) if model.fast and not stepper else 0
    for batch in packing.batches(sizes, True, budget):
        for part in devices.in_halves(network, batch, write_batch):
            by_request |= part
    return [by_request[number] for number in range(len(requests))]


def _continue(
    model: LanguageModel,
    requests: Sequence[Request],
    sampling: Sampling,
    processors: Sequence[Processor],
    step: Stepper,
) -> list[Ids]:
    generators = [torch.Generator().manual_seed(r.seed) for r in requests]
    prompt_of = np.arange(len(requests)).repeat([r.samples for r in requests])

    def uniform(rows: list[int]) -> Tensor:
        counts = np.bincount(prompt_of[rows]).tolist()
        return torch.cat([torch.rand(n, generator=generators[i]) for i, n in enumerate(counts)])

    stops = set(end_tokens(model))
    start = max(len(r.prompt) for r in requests)
    padded = [(model.start_token_id,) * (start - len(r.prompt)) + r.prompt for r in requests]
    written = torch.tensor([padded[number] for number in prompt_of], device=model.network.device)
    for _ in range(sampling.new_tokens):
        logits = step(written).float()
        refuse_nan(model, logits)
        for process in processors:
            logits = process(written, logits)
        tokens = draw(logits[:, : len(model.tokenizer)], sampling, uniform)
        written = torch.cat([written, tokens[:, None]], dim=1)
        if all(stops.intersection(row) for row in written[:, start:].tolist()):
            break
    rows = written[:, start:].tolist()
    return [tuple(row[: next((n for n, t in enumerate(row) if t in stops), None)]) for row in rows]


def end_tokens(model: LanguageModel) -> list[int]:
    """The tokens that end a text: the tokenizer's, and any that the model's config adds."""
    configured = np.ravel(model.network.generation_config.eos_token_id).tolist()
    tokens = dict.fromkeys([model.tokenizer.eos_token_id, *configured])
    return [token for token in tokens if token is not None]


def refuse_nan(model: LanguageModel, logits: Tensor) -> None:
    """A NaN has no nucleus, so `draw` would never end."""
    if logits.isnan().any():
        raise InputError(f"{model.name} gave NaN. Use --dtype float32 or bfloat16.")


def decoded(model: LanguageModel, prompt: Ids, continuation: Ids) -> str:
    """The continuation's text with its leading space, which decoding it alone might drop."""
    before, whole = (
        model.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for ids in (prompt, prompt + continuation)
    )
    return whole[len(before) :]
