"""Gradients at chosen input tokens, for searches that edit a prompt token by token."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from promptkit.models.local.annotations import Network


def marker(position: int) -> int:
    """The id that stands for trigger `position` in a sequence, wherever packing then puts it."""
    return -1 - position


@contextmanager
def watching(network: Network, triggers: Sequence[int]) -> Iterator[Tensor]:
    """Yield zeros that are added to the triggers' embeddings: their gradient is the triggers'."""
    layer = network.get_input_embeddings()
    weight = layer.weight
    offsets = weight.new_zeros((len(triggers), weight.shape[1]), requires_grad=True)
    tokens = torch.tensor(triggers, device=weight.device)
    pending: list[Tensor] = []

    def swap_in(module: nn.Module, args: tuple[Tensor]) -> tuple[Tensor]:
        pending.append(args[0])
        return (torch.where(args[0] < 0, tokens[(-1 - args[0]).clamp(min=0)], args[0]),)

    def shift(module: nn.Module, args: tuple[Tensor], output: Tensor) -> Tensor:
        ids = pending.pop()
        return output + offsets[(-1 - ids).clamp(min=0)] * (ids < 0)[..., None]

    network.requires_grad_(False)
    with layer.register_forward_pre_hook(swap_in), layer.register_forward_hook(shift):
        yield offsets
