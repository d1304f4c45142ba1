"""The one training loop. A method is the loss that it passes in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain, count, islice
from typing import Any

import psutil
import torch
from accelerate import Accelerator
from accelerate.utils import GradientAccumulationPlugin
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from promptkit.data.splits import shuffled
from promptkit.errors import MEMORY_ADVICE, InputError, is_out_of_memory
from promptkit.feedback import progress
from promptkit.lazy import in_blocks
from promptkit.models import devices
from promptkit.models.weights import Adapter, LanguageModel, adapters
from promptkit.process_group import SOLO, ProcessGroup
from promptkit.training.options import Plan, Stop

Objective = Callable[[list[int]], Tensor]
"""The mean loss of the rows with these numbers."""

_MAX_GRADIENT_NORM = 1.0


def optimise(
    network: Module,
    objective: Objective,
    row_count: int,
    plan: Plan,
    seed: int,
    stop: Stop = None,
    group: ProcessGroup = SOLO,
    first_rows: Sequence[int] = (),
) -> Adapter | None:
    """Train in place. With LoRA, also return the adapter that has been merged in.

    A `group` trains under DDP, with each batch's rows dealt out among it. `first_rows` are read
    once, before the passes over the rows that are numbered below `row_count`.
    """
    if network.dtype == torch.float16:
        raise InputError("float16 weights cannot be trained. Use --dtype float32 or bfloat16.")
    was_bfloat16 = network.dtype == torch.bfloat16
    # The plan alone sets the batch, whatever the launcher was configured with.
    accelerator = Accelerator(gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1))
    precision = partial(_precision, accelerator, plan, network, was_bfloat16)
    with seeded(seed + group.rank), _training(network, plan) as weights:
        _require_memory(weights)
        adamw = _adamw(weights, plan)
        rates = torch.optim.lr_scheduler.LambdaLR(adamw, lambda done: rate_factor(done, plan))
        optimizer = accelerator.prepare(adamw)
        module: Module = _ObjectiveModule(network, objective)
        if group.size > 1:
            module = DistributedDataParallel(module, find_unused_parameters=True)

        def accumulate(passes: list[tuple[list[int], float]]) -> bool:
            """Sum the gradients. Returns whether the losses were finite, which waits for a GPU."""
            losses = []
            for number, (rows, share) in enumerate(passes, 1):
                with nullcontext() if number == len(passes) else accelerator.no_sync(module):
                    with precision():
                        loss = module(rows) * share
                    accelerator.backward(loss)
                losses.append(loss.detach())
            accelerator.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)
            return bool(torch.stack(losses).isfinite().all())

        batches = islice(_batches(row_count, plan.batch_size, seed, first_rows), plan.updates)
        pass_count = plan.accumulation
        for done, batch in enumerate(progress(batches, "Training", plan.updates), 1):
            network.train()
            while True:
                try:
                    finite = accumulate(_passes(batch, pass_count, group))
                    break
                except RuntimeError as error:
                    # Under DDP the other processes are already waiting for these gradients.
                    if not is_out_of_memory(error) or pass_count >= len(batch) or group.size > 1:
                        raise
                    pass_count *= 2
                    optimizer.zero_grad()
            if not finite:
                raise InputError(f"Training diverged at update {done}. Lower --learning-rate.")
            optimizer.step()
            rates.step()
            optimizer.zero_grad()
            if stop:
                network.eval()
                if stop(done):
                    break
        return Adapter.of(network) if plan.lora else None


class _ObjectiveModule(Module):
    """DDP expects one forward call for each backward, and an objective may make several."""

    def __init__(self, network: Module, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: list[int]) -> Tensor:
        return self.objective(batch)


def _passes(
    batch: list[int], accumulation: int, group: ProcessGroup
) -> list[tuple[list[int], float]]:
    """This process's rows for each pass, with the factor that makes the whole a mean over rows."""
    rows = batch[group.rank :: group.size]
    parts = [part for n in range(accumulation) if (part := rows[n::accumulation])]
    # A process left with no row must still join in averaging the gradients.
    return [(part, group.size * len(part) / len(batch)) for part in parts] or [(batch[:1], 0.0)]


def _require_memory(weights: list[Tensor]) -> None:
    """A system that runs out of main memory kills the process with no message."""
    # A gradient and AdamW's two moments for each weight.
    needed = 3 * sum(weight.nbytes for weight in weights if weight.is_cpu)
    free = psutil.virtual_memory().available
    with suppress(RuntimeError, OSError):  # Windows may have its performance counters off.
        free += psutil.swap_memory().free
    # The process may hold freed memory that it can use again, so only a sure failure is refused.
    if needed > free + psutil.Process().memory_info().rss:
        raise InputError(
            f"Training needs {needed / 1e9:.1f} GB more memory, and {free / 1e9:.1f} GB is free. "
            + MEMORY_ADVICE
        )


def _adamw(weights: list[Tensor], plan: Plan) -> torch.optim.AdamW:
    groups = [
        {"params": [w for w in weights if (w.ndim > 1) == matrix], "weight_decay": decay}
        for matrix, decay in ((True, plan.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, lr=plan.learning_rate, fused=True)


def _precision(
    accelerator: Accelerator, plan: Plan, network: Module, was_bfloat16: bool
) -> AbstractContextManager[None]:
    device, mixed = accelerator.device, accelerator.mixed_precision
    if plan.precision == "auto" and mixed != "no":
        devices.note_precision("training", torch.float16 if mixed == "fp16" else torch.bfloat16)
        return accelerator.autocast()
    by_default = was_bfloat16 or (devices.has_bfloat16(device) and not devices.usage(network).exact)
    use_bfloat16 = plan.precision == "bfloat16" or (plan.precision == "auto" and by_default)
    devices.note_precision("training", torch.bfloat16 if use_bfloat16 else torch.float32)
    return torch.autocast(device.type, torch.bfloat16) if use_bfloat16 else nullcontext()


def rate_factor(done: int, plan: Plan) -> float:
    """The share of the peak learning rate that is used after `done` updates."""
    warmup = round(plan.warmup * plan.updates)
    if done < warmup:
        return (done + 1) / warmup
    return (plan.updates - done) / max(1, plan.updates - warmup)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch without disturbing the caller's generators on the CPU and this process's GPU."""
    where = devices.device()
    # Left to itself, `fork_rng` would open every GPU of the machine, in each process.
    with torch.random.fork_rng([where] if where.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


@contextmanager
def restoring(model: LanguageModel, plan: Plan) -> Iterator[None]:
    """Put the weights back afterwards, which is much quicker than loading them again."""
    weights, tuned = trainable(model.network, plan), model.tuned
    saved = [weight.detach().clone() for weight in weights]
    try:
        yield
    finally:
        for weight, original in zip(weights, saved, strict=True):
            weight.data.copy_(original)
        model.tuned = tuned


def trainable(network: Any, plan: Plan) -> list[Tensor]:
    """The weights that the plan tunes. Unless that is all of them, it needs a transformer."""
    if plan.train_embeddings:
        return list(network.parameters())
    if plan.upper_half:
        layers = next((m for m in network.modules() if isinstance(m, torch.nn.ModuleList)), None)
        if layers:
            return list(layers[len(layers) // 2 :].parameters())
    body, head = network.base_model, network.get_output_embeddings()
    fixed = [network.get_input_embeddings(), getattr(body, "embeddings", None), head]
    frozen = {id(weight) for part in fixed if part is not None for weight in part.parameters()}
    # Outside the body lies either an LM head, which stays, or a new head, which must learn.
    tuned_part = network if head is None else body
    return [weight for weight in tuned_part.parameters() if id(weight) not in frozen]


@contextmanager
def _training(network: Any, plan: Plan) -> Iterator[list[Tensor]]:
    with ExitStack() as stack:
        weights = trainable(network, plan)
        stack.callback(lambda: network.eval().zero_grad())
        if plan.lora:
            weights = stack.enter_context(adapters.lora(network, plan.lora, weights))
        else:  # PEFT keeps its adapters in float32 by itself.
            stack.enter_context(_in_float32(network))
        if plan.gradient_checkpointing:
            if not network.supports_gradient_checkpointing:
                raise InputError("This model has no gradient checkpointing. Use --accumulation.")
            # transformers has renamed these, and warns of the old names.
            is_renamed = hasattr(network, "activation_checkpointing_enable")
            kind = "activation" if is_renamed else "gradient"
            getattr(network, f"{kind}_checkpointing_enable")({"use_reentrant": False})
            stack.callback(getattr(network, f"{kind}_checkpointing_disable"))
        network.requires_grad_(False)
        for weight in weights:
            weight.requires_grad_(True)
        with torch.enable_grad():
            yield weights


@contextmanager
def _in_float32(network: Module) -> Iterator[None]:
    """Most single updates are too small to move a bfloat16 weight, so they add up in float32."""
    bfloat16_weights = [weight for weight in network.parameters() if weight.dtype == torch.bfloat16]
    for weight in bfloat16_weights:
        weight.data = weight.data.float()
    try:
        yield
    finally:
        for weight in bfloat16_weights:
            weight.data = weight.data.bfloat16()


def _batches(row_count: int, size: int, seed: int, first: Sequence[int]) -> Iterator[list[int]]:
    """Full batches from one shuffled pass after another."""
    epochs = (shuffled(range(row_count), seed, f"epoch {epoch}") for epoch in count())
    return in_blocks(chain(first, chain.from_iterable(epochs)), size)
