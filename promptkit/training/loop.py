"""The one training loop. A method is the loss that it passes in."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import count, islice
from typing import Any

import psutil
import torch
from accelerate import Accelerator
from accelerate.utils import GradientAccumulationPlugin
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from promptkit.data.splits import shuffled
from promptkit.errors import MEMORY_ADVICE, InputError
from promptkit.feedback import progress
from promptkit.models import adapters
from promptkit.models.language_model import LanguageModel
from promptkit.team import SOLO, Team
from promptkit.training.options import Plan

Objective = Callable[[list[int]], Tensor]
"""The mean loss of the rows with these numbers."""

_CLIP = 1.0


def optimise(
    network: Any,
    objective: Objective,
    rows: int,
    plan: Plan,
    seed: int,
    stop: Callable[[int], bool] | None = None,
    crew: Team = SOLO,
) -> None:
    """Train in place. `stop` sees the count after each update, with dropout off.

    A `crew` trains under DDP, with each update's rows dealt out among its processes.
    """
    if network.dtype == torch.float16:
        raise InputError("float16 weights cannot be trained. Use --dtype float32 or bfloat16.")
    # The plan alone sets the batch, whatever the launcher was configured with.
    accelerator = Accelerator(gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1))
    with seeded(seed + crew.rank), _training(network, plan) as weights:
        _require_room(weights)
        adamw = _adamw(weights, plan)
        rates = torch.optim.lr_scheduler.LambdaLR(adamw, lambda done: rate_factor(done, plan))
        optimizer, losses = accelerator.prepare(adamw), _losses(network, objective, crew)
        batches = islice(_batches(rows, plan.batch_size, seed), plan.updates)
        for done, batch in enumerate(progress(batches, "Training", plan.updates), 1):
            network.train()
            passes = _passes(batch, plan.accumulation, crew)
            for number, (own, share) in enumerate(passes, 1):
                with nullcontext() if number == len(passes) else accelerator.no_sync(losses):
                    with _precision(accelerator, plan):
                        loss = losses(own) * share
                    if not loss.isfinite():
                        raise InputError(
                            f"Training diverged at update {done}. Lower --learning-rate."
                        )
                    accelerator.backward(loss)
            accelerator.clip_grad_norm_(weights, _CLIP)
            optimizer.step()
            rates.step()
            optimizer.zero_grad()
            network.eval()
            if (stop and stop(done)) or done == plan.stop_after:
                break


class _Losses(torch.nn.Module):
    """DDP expects one forward call for each backward, and an objective may make several."""

    def __init__(self, network: Any, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: list[int]) -> Tensor:
        return self.objective(batch)


def _losses(network: Any, objective: Objective, crew: Team) -> Any:
    losses = _Losses(network, objective)
    if crew.size == 1:
        return losses
    return DistributedDataParallel(losses, find_unused_parameters=True)


def _passes(batch: list[int], accumulation: int, crew: Team) -> list[tuple[list[int], float]]:
    """This process's rows for each pass, with the factor that makes the whole a mean over rows."""
    own = batch[crew.rank :: crew.size]
    parts = [part for n in range(accumulation) if (part := own[n::accumulation])]
    # A process left with no row must still join in averaging the gradients.
    return [(part, crew.size * len(part) / len(batch)) for part in parts] or [(batch[:1], 0.0)]


def _require_room(weights: list[Tensor]) -> None:
    """A system that runs out of main memory kills the process with no message."""
    # A gradient and AdamW's two moments for each weight.
    needed = 3 * sum(weight.nbytes for weight in weights if weight.is_cpu)
    free = psutil.virtual_memory().available + psutil.swap_memory().free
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


def _precision(accelerator: Accelerator, plan: Plan) -> AbstractContextManager[Any]:
    device = accelerator.device.type
    if plan.precision == "auto" and accelerator.mixed_precision != "no":
        return accelerator.autocast()
    suits = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    wanted = plan.precision == "bfloat16" or (plan.precision == "auto" and suits)
    return torch.autocast(device, torch.bfloat16) if wanted else nullcontext()


def rate_factor(done: int, plan: Plan) -> float:
    warmup = round(plan.warmup * plan.updates)
    if done < warmup:
        return (done + 1) / warmup
    return (plan.updates - done) / max(1, plan.updates - warmup)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch without disturbing the caller's generator."""
    with torch.random.fork_rng():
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
    if plan.train_embeddings:
        return list(network.parameters())
    body, head = network.base_model, network.get_output_embeddings()
    fixed = [network.get_input_embeddings(), getattr(body, "embeddings", None), head]
    frozen = {id(weight) for part in fixed if part is not None for weight in part.parameters()}
    # Outside the body lies either an LM head, which stays, or a new head, which must learn.
    owner = network if head is None else body
    return [weight for weight in owner.parameters() if id(weight) not in frozen]


@contextmanager
def _training(network: Any, plan: Plan) -> Iterator[list[Tensor]]:
    with ExitStack() as stack:
        weights = trainable(network, plan)
        stack.callback(lambda: network.eval().zero_grad())
        if plan.lora:
            weights = stack.enter_context(adapters.lora(network, plan.lora, weights))
        if plan.gradient_checkpointing:
            if not network.supports_gradient_checkpointing:
                raise InputError("This model has no gradient checkpointing. Use --accumulation.")
            network.activation_checkpointing_enable({"use_reentrant": False})
            stack.callback(network.activation_checkpointing_disable)
        network.requires_grad_(False)
        for weight in weights:
            weight.requires_grad_(True)
        with torch.enable_grad():
            yield weights


def _batches(rows: int, size: int, seed: int) -> Iterator[list[int]]:
    """Full batches from one shuffled pass after another."""
    stream = (row for epoch in count() for row in shuffled(range(rows), seed, f"epoch {epoch}"))
    while True:
        yield list(islice(stream, size))
