"""BERT's layers over sequences laid end to end, with no padding and no mask.

Each length has an attention call of its own. That is free on a CPU, and slow on a GPU, which packs.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from promptkit.models.local.fast import architectures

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


@contextmanager
def encoder(
    network: Any, lengths: Sequence[int], read: list[int], states: bool
) -> Iterator[list[Tensor]]:
    """Stand in for the encoder, and yield a list that gets each layer's `states` if asked for.

    Each token in `read` comes out as a row of its own, so that any head runs on those alone.
    """
    stock, kept = network.base_model.encoder, list[Tensor]()
    shapes = [(len(list(same)), length) for length, same in groupby(lengths)]

    def forward(embedded: Tensor, **unused: Any) -> Any:
        hidden = embedded[0]
        kept.extend([embedded] if states else [])
        for layer in stock.layer:
            mixed = _attend(layer.attention.self, hidden, shapes)
            if layer is stock.layer[-1] and not states:
                # Tokens no longer mix, so those that are not read have no more to give.
                mixed, hidden = mixed[read], hidden[read]
            hidden = layer.feed_forward_chunk(layer.attention.output(mixed, hidden))
            kept.extend([hidden[None]] if states else [])
        hidden = hidden[read] if states else hidden
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=hidden[:, None])

    stock.forward = forward
    try:
        yield kept
    finally:
        del stock.forward


def _attend(attention: Any, hidden: Tensor, shapes: Sequence[tuple[int, int]]) -> Tensor:
    sizes = [count * length for count, length in shapes]
    parts = [way(hidden).split(sizes) for way in (attention.query, attention.key, attention.value)]
    dropout, mixed = attention.dropout.p * attention.training, []
    for shape, *own in zip(shapes, *parts, strict=True):
        query, key, value = (
            part.view(*shape, attention.num_attention_heads, -1).transpose(1, 2) for part in own
        )
        found = scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        mixed.append(found.transpose(1, 2).flatten(2).flatten(0, 1))
    return torch.cat(mixed)
