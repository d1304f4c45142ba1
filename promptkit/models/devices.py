"""The device that networks run on: its precision, its batch size and its failed allocations."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import psutil
import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import Tensor

from promptkit.context import setting
from promptkit.errors import is_out_of_memory

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Item = TypeVar("Item")
Output = TypeVar("Output")

CPU_TOKENS = 2048
"""Tokens in one pass on a CPU, where more only spill out of the cache."""

_MAX_TOKENS = 32_768
_precisions: ContextVar[dict[str, list[str]] | None] = ContextVar("precisions", default=None)


def device() -> torch.device:
    """accelerate's choice, which `accelerate launch --cpu` overrides."""
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU")).device


def has_bfloat16(hardware: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if hardware.type == "cpu":
        # The second is false where ONEDNN_MAX_CPU_ISA rules those instructions out.
        return (
            torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
    return hardware.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def arithmetic(dtype: str) -> str:
    """The precision that a `--dtype` multiplies in on this machine."""
    if dtype != "auto":
        return dtype
    return "bfloat16" if has_bfloat16(device()) else "float32"


def noting_precisions(
    precisions: dict[str, list[str]],
) -> AbstractContextManager[dict[str, list[str]]]:
    """Add to `noted` the precisions that scoring and training really use."""
    return setting(_precisions, precisions)


def note_precision(activity: str, dtype: torch.dtype) -> None:
    if (precisions := _precisions.get()) is not None:
        precisions[activity] = sorted(
            {*precisions.get(activity, ()), str(dtype).removeprefix("torch.")}
        )


@dataclass
class Usage:
    """How one network is run."""

    autocasts: bool = False
    """Whether its float32 weights are multiplied in bfloat16."""
    exact: bool = False
    """Whether the user asked for float32, which then holds in training too."""
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Held during a pass, since the fast paths put hooks on modules that all threads share."""
    token_budget: int | None = None

    def __reduce__(self) -> tuple[type["Usage"], tuple[bool, bool]]:
        return Usage, (self.autocasts, self.exact)


def usage(network: torch.nn.Module) -> Usage:
    return vars(network).setdefault("_promptkit_usage", Usage())


def token_budget(network: "PreTrainedModel") -> int:
    """Tokens in one pass: on an accelerator, what fits in a quarter of the memory left."""
    state = usage(network)
    if state.token_budget is None:
        state.token_budget = CPU_TOKENS if network.device.type == "cpu" else _tokens_to_fit(network)
    return state.token_budget


def _tokens_to_fit(network: "PreTrainedModel") -> int:
    config, module = network.config.get_text_config(), torch.get_device_module(network.device)
    # The whole memory, not what is free now, so that a run is batched alike each time.
    dedicated = hasattr(module, "mem_get_info")  # Apple's GPUs share the CPU's memory.
    total = module.mem_get_info(network.device)[1] if dedicated else psutil.virtual_memory().total
    weights = sum(w.nbytes for w in network.parameters() if w.device == network.device)
    # At worst every layer's state is kept, and every token's logits are normalised in float32.
    width = network.get_input_embeddings().get_parameter("weight").shape[1]
    floats = width * (getattr(config, "num_hidden_layers", 32) + 32) + 3 * config.vocab_size
    return min(max((total - weights) // 4 // (4 * floats), 512), _MAX_TOKENS)


@contextmanager
def running(network: "PreTrainedModel") -> Iterator[None]:
    """Lock the network for a forward pass and set its precision. In training, the loop sets it."""
    autocasts = usage(network).autocasts and not network.training
    if not network.training:
        note_precision("scoring", torch.bfloat16 if autocasts else network.dtype)
    precision = torch.autocast(network.device.type, torch.bfloat16) if autocasts else nullcontext()
    with usage(network).lock, precision:
        yield


def in_halves(
    network: "PreTrainedModel", items: Sequence[Item], work: Callable[[Sequence[Item]], Output]
) -> Iterator[Output]:
    """Yield `work(items)` or, if the device runs out of memory, the same for each half."""
    try:
        with running(network):
            output = work(items)
    except RuntimeError as error:
        # In training both halves' activations would be kept, so the loop splits the batch.
        if not is_out_of_memory(error) or len(items) < 2 or network.training:
            raise
    else:
        yield output
        return
    # Outside the handler, whose traceback holds on to the failed pass's tensors.
    yield from in_halves(network, items[: len(items) // 2], work)
    yield from in_halves(network, items[len(items) // 2 :], work)


def add_at(totals: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    """`index_add` over rows, with the same rounding in every run. CUDA's adds in any order."""
    if totals.is_cuda:
        return totals.index_put((rows,), values, accumulate=True)
    return totals.index_add(0, rows, values)


def to_numpy(vectors: Sequence[Tensor]) -> list[np.ndarray]:
    """Copy many vectors at once, since each copy waits for the device."""
    if not vectors:
        return []
    joined = torch.cat(list(vectors)).detach().float().cpu().numpy()
    return np.split(joined, np.cumsum([len(vector) for vector in vectors[:-1]], dtype=int))
