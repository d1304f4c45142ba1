"""BERT's layers over sequences laid end to end, with no padding and no mask.

Attention is called once for each length. That is cheap on a CPU, but slow on a GPU: see `packing`.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions as Output
from transformers.models.bert.modeling_bert import BertSelfAttention as Attention

from promptkit.models.local.fast import architectures, packing

TOKEN_BUDGET = 1024
"""Enough for the multiplications to run at full rate. More only spills out of the cache."""


def suits(network: Any) -> bool:
    config = network.config
    return (
        config.model_type in architectures.BERT_LAYERS
        and not getattr(config, "is_decoder", False)
        and network.device.type == "cpu"
        and not getattr(network, "hf_device_map", None)
        and not any(layer.gradient_checkpointing for layer in network.base_model.encoder.layer)
    )


def run(
    network: Any, layout: packing.Layout, positions: list[int], states: bool = False
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The network's output and, with `states`, every layer's hidden states.

    Each token at `positions` comes out as a separate row, so that a head runs on those alone.
    """
    stock, layer_states = network.base_model.encoder, list[Tensor]()
    shapes = [(len(list(same)), length) for length, same in groupby(map(len, layout.places))]

    def forward(embedded: Tensor, **unused: Any) -> Output:
        hidden = embedded[0]
        layer_states.extend([embedded] if states else [])
        for layer in stock.layer:
            mixed = _attend(layer.attention.self, hidden, shapes)
            if layer is stock.layer[-1] and not states:
                # Tokens no longer mix, so those at other positions can be dropped.
                mixed, hidden = mixed[positions], hidden[positions]
            hidden = layer.feed_forward_chunk(layer.attention.output(mixed, hidden))
            layer_states.extend([hidden[None]] if states else [])
        hidden = hidden[positions] if states else hidden
        return Output(last_hidden_state=hidden[:, None])

    stock.forward = forward
    try:
        return network(**layout.inputs), layer_states
    finally:
        del stock.forward


def _attend(attention: Attention, hidden: Tensor, shapes: Sequence[tuple[int, int]]) -> Tensor:
    sizes = [count * length for count, length in shapes]
    projections = (attention.query, attention.key, attention.value)
    dropout, mixed = attention.dropout.p * attention.training, []
    for shape, *qkv in zip(shapes, *(p(hidden).split(sizes) for p in projections), strict=True):
        heads = (part.view(*shape, attention.num_attention_heads, -1) for part in qkv)
        query, key, value = (part.transpose(1, 2) for part in heads)
        attended = scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        mixed.append(attended.transpose(1, 2).flatten(2).flatten(0, 1))
    return torch.cat(mixed)
