"""Next-token logits for beams that share one output across many inputs, averaged over inputs."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel
from transformers.models.t5.modeling_t5 import T5Attention

from promptkit.models.local.fast import architectures, packing
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids


class Decoder(Protocol):
    def logits(self, prefixes: Sequence[Ids]) -> Tensor:
        """(prefixes, vocabulary). Each call's prefixes are the last call's plus one token."""


def decoder_for(model: LanguageModel, sources: Sequence[Tokens], max_prefixes: int) -> Decoder:
    """`max_prefixes` bounds the number of prefixes over all calls."""
    network = model.network
    inputs = packing.pad(sources, model.tokenizer.pad_token_id, False, network.device).inputs
    shares = model.fast and model.config.model_type in architectures.SHARED_BEAM_CACHE
    if shares and model.options.device_map is None:
        return SharedCacheDecoder(network, inputs, max_prefixes)
    return PlainDecoder(network, inputs)


class PlainDecoder:
    """Decodes each prefix from its start, through the model's ordinary forward pass."""

    def __init__(self, network: PreTrainedModel, inputs: dict[str, Tensor]) -> None:
        self._network, self._mask = network, inputs["attention_mask"]
        self._encoded = network.get_encoder()(**inputs)

    def logits(self, prefixes: Sequence[Ids]) -> Tensor:
        means = []
        for prefix in prefixes:
            ids = torch.tensor([prefix] * len(self._mask), device=self._mask.device)
            output = self._network(
                encoder_outputs=self._encoded, attention_mask=self._mask, decoder_input_ids=ids
            )
            means.append(output.logits[:, -1].float().mean(dim=0))
        return torch.stack(means)


class SharedCacheDecoder:
    """T5's decoder with the beams side by side on the sequence axis.

    Every beam of an input reads that input's one cross-attention cache. The self-attention cache
    is a tree that only grows: a beam sees its ancestors through the mask, so nothing is copied
    when beams are reordered.
    """

    def __init__(self, network: Any, inputs: dict[str, Tensor], max_prefixes: int) -> None:
        self._network, self._blocks = network, network.decoder.block
        config = network.config
        encoded = network.encoder(**inputs).last_hidden_state
        self._rows = len(encoded)
        visible = inputs["attention_mask"].bool()[:, None, None]
        self._source_mask = packing.additive(visible, encoded.dtype)
        crosses = [block.layer[1].EncDecAttention for block in self._blocks]
        self._sources = [(self._heads(c.k(encoded)), self._heads(c.v(encoded))) for c in crosses]
        shape = (len(self._blocks), 2, self._rows, config.num_heads, max_prefixes, config.d_kv)
        self._cache = self._sources[0][0].new_empty(shape)
        self._nodes: dict[Ids, int] = {}

    def logits(self, prefixes: Sequence[Ids]) -> Tensor:
        network, start = self._network, len(self._nodes)
        self._nodes.update({prefix: start + n for n, prefix in enumerate(prefixes)})
        end, bias = len(self._nodes), self._ancestor_bias(prefixes)
        last = torch.tensor([prefix[-1] for prefix in prefixes], device=bias.device)
        hidden = network.decoder.embed_tokens(last).expand(self._rows, -1, -1)
        for block, cache, source in zip(self._blocks, self._cache, self._sources, strict=True):
            self_layer, cross_layer, feed_forward = block.layer
            attention, normed = self_layer.SelfAttention, self_layer.layer_norm(hidden)
            cache[0, :, :, start:end] = self._heads(attention.k(normed))
            cache[1, :, :, start:end] = self._heads(attention.v(normed))
            hidden = hidden + self._attend(attention, normed, cache[:, :, :, :end], bias)
            attention, normed = cross_layer.EncDecAttention, cross_layer.layer_norm(hidden)
            hidden = hidden + self._attend(attention, normed, source, self._source_mask)
            hidden = feed_forward(hidden)
        # The head is linear, so the mean of the logits is the head of the mean state.
        state = network.decoder.final_layer_norm(hidden).mean(dim=0)
        if network.config.scale_decoder_outputs:
            state = state * network.config.d_model**-0.5
        return network.lm_head(state).float()

    def _ancestor_bias(self, prefixes: Sequence[Ids]) -> Tensor:
        """(1, heads, beams, nodes): T5's relative position bias, with other branches masked out."""
        depth = len(prefixes[0])
        by_depth = self._blocks[0].layer[0].SelfAttention.compute_bias(depth, depth)[0, :, -1]
        shape = (len(by_depth), len(prefixes), len(self._nodes))
        paths = [[self._nodes[prefix[: n + 1]] for n in range(depth)] for prefix in prefixes]
        ancestors = torch.tensor(paths, device=by_depth.device).expand(len(by_depth), -1, -1)
        bias = by_depth.new_full(shape, packing.lowest(by_depth.dtype))
        return bias.scatter_(2, ancestors, by_depth[:, None].expand_as(ancestors))[None]

    def _heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self._network.config.num_heads, -1)).transpose(1, 2)

    def _attend(self, attention: T5Attention, normed: Tensor, kv: Any, mask: Tensor) -> Tensor:
        """`kv` holds the keys and the values, in a tuple or stacked."""
        queries = self._heads(attention.q(normed))
        mixed = scaled_dot_product_attention(queries, kv[0], kv[1], mask, scale=1.0)
        return attention.o(mixed.transpose(1, 2).flatten(2))
