"""LoRA (Hu et al., 2022) through PEFT, for a model too large to tune whole."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D


@contextmanager
def lora(network: PreTrainedModel, rank: int, trainable: list[Tensor]) -> Iterator[list[Tensor]]:
    """Yield the weights to train in place of `trainable`, and merge them in at the end.

    The network is then an ordinary one again, which saves and loads without PEFT.
    """
    from peft import LoraConfig, get_peft_model

    body = {id(weight) for weight in network.base_model.parameters()}
    adapted = body & set(map(id, trainable))
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D) and id(layer.weight) in adapted
    }
    transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=list(layers), fan_in_fan_out=transposed
    )
    wrapped = get_peft_model(network, config)
    adapters = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        yield adapters + [weight for weight in trainable if id(weight) not in body]
    finally:
        wrapped.merge_and_unload()
