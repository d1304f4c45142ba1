"""PPLM (Dathathri et al., 2020): nudging the key-value cache toward an attribute at each token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus
from transformers import DynamicCache

from promptkit.errors import InputError, listed
from promptkit.models.local.annotations import Network
from promptkit.models.local.fast import architectures
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids

KL_WEIGHT, FUSION = 0.01, 0.9
TOPIC_NORM_POWER = 1.5
TOWARD_STEP_SIZE = 0.06  # At 0.02, distilgpt2's texts barely move toward a topic or a sentiment.

Past = list[Tensor]
"""For each layer, (keys and values, samples, heads, tokens, size)."""


@dataclass(frozen=True)
class Attribute:
    """A logistic model on a text's mean last-layer state. A high logit is to be avoided."""

    weights: Tensor
    bias: float
    step_size: float = 0.02
    iterations: int = 10


@dataclass(frozen=True)
class Topic:
    """PPLM's bag of words: tokens that are to be likely at every step."""

    tokens: Tensor
    step_size: float = TOWARD_STEP_SIZE
    iterations: int = 3


def check(model: LanguageModel) -> None:
    if not architectures.shares_prefixes(model.config):
        supported = listed(sorted(architectures.PREFIX_SHARING))
        raise InputError(f"PPLM knows the caches of {supported}, not of {model.config.model_type}.")


@torch.no_grad()
def mean_states(model: LanguageModel, texts: Sequence[Ids]) -> np.ndarray:
    by_text: dict[int, np.ndarray] = {}
    for batch in model.runner.states([Tokens(ids) for ids in texts], last_only=True):
        means = batch.means([places.tolist() for places in batch.places.values()])[:, 0]
        by_text.update(zip(batch.places, means, strict=True))
    return np.stack([by_text[number] for number in range(len(texts))])


class SteeredSteps:
    """PPLM's decoding step. Samples are perturbed separately, so batching changes nothing."""

    def __init__(self, network: Network, attribute: Attribute | Topic) -> None:
        self._network, self._attribute = network.requires_grad_(False), attribute
        self._plain: Past = []
        self._steered: Past = []
        self._state_sum = torch.zeros(())
        self._max_norms: list[Tensor] = []

    def __call__(self, written: Tensor) -> Tensor:
        last, embed = written[:, -1:], self._network.get_input_embeddings()
        if not self._plain and written.shape[1] > 1:  # The prompt is run once for all samples.
            states, past = self._run(embed(written[:1, :-1]), [])
            self._plain = self._steered = [layer.repeat(1, len(written), 1, 1, 1) for layer in past]
            self._state_sum = states.float().sum(dim=1)
        state, self._plain = self._run(embed(last), self._plain)
        plain = self._log_probs(state)
        deltas = [torch.zeros_like(layer) for layer in self._steered]
        for _ in range(self._attribute.iterations if deltas else 0):
            deltas = self._gradient_step(deltas, embed(last), plain, written.shape[1])
        moved = [layer + delta for layer, delta in zip(self._steered, deltas, strict=True)]
        steered, self._steered = self._run(embed(last), moved)
        self._state_sum = self._state_sum + state[:, 0].float()
        return FUSION * self._log_probs(steered) + (1 - FUSION) * plain

    @torch.enable_grad()
    def _gradient_step(self, deltas: Past, last: Tensor, plain: Tensor, length: int) -> Past:
        attribute, embeddings = self._attribute, self._network.get_input_embeddings().weight
        deltas = [delta.detach().requires_grad_() for delta in deltas]
        state, _ = self._run(last, [a + b for a, b in zip(self._steered, deltas, strict=True)])
        log_probs = self._log_probs(state)
        if isinstance(attribute, Topic):
            loss = -log_probs[:, attribute.tokens.to(last.device)].logsumexp(-1)
        else:
            expected = (log_probs.exp().to(embeddings) @ embeddings)[:, None]
            next_state, _ = self._run(expected, self._plain)
            state_sum = self._state_sum + state[:, 0].detach() + next_state[:, 0]
            mean = state_sum.float() / (length + 1)
            loss = softplus(mean @ attribute.weights.to(mean) + attribute.bias)
        kl = (log_probs.exp() * (log_probs - plain)).sum(dim=-1)
        grads = torch.autograd.grad((loss + KL_WEIGHT * kl).sum(), deltas)
        norms = [torch.linalg.vector_norm(g, dim=(0, 2, 3, 4), keepdim=True) + 1e-15 for g in grads]
        if isinstance(attribute, Topic):
            # As published. The steps shrink once the topic is likely, which keeps the text fluent.
            self._max_norms = list(map(torch.maximum, norms, self._max_norms or norms))
            norms = [norm**TOPIC_NORM_POWER for norm in self._max_norms]
        steps = zip(deltas, grads, norms, strict=True)
        return [(delta - attribute.step_size * grad / norm).detach() for delta, grad, norm in steps]

    def _run(self, embedded: Tensor, past: Past) -> tuple[Tensor, Past]:
        cache = DynamicCache()
        for number, (keys, values) in enumerate(past):
            cache.update(keys, values, number)
        cached = {architectures.CACHE: cache}
        output = self._network.base_model(inputs_embeds=embedded, use_cache=True, **cached)
        layers = output[architectures.CACHE].layers
        return output.last_hidden_state, [torch.stack([x.keys, x.values]) for x in layers]

    def _log_probs(self, state: Tensor) -> Tensor:
        return self._network.get_output_embeddings()(state[:, -1]).float().log_softmax(-1)
