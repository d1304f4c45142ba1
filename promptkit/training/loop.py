"""The one training loop. A method is the loss that it passes in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from promptkit.data.splits import shuffled
from promptkit.errors import InputError
from promptkit.feedback import progress
from promptkit.models.language_model import LanguageModel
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
) -> None:
    """Train in place. `stop` sees the count after each update, with dropout off."""
    if network.dtype == torch.float16:
        raise InputError("float16 weights cannot be trained. Use --dtype float32 or bfloat16.")
    accelerator = Accelerator()
    with seeded(seed), _training(network, plan) as weights:
        adamw = torch.optim.AdamW(weights, lr=plan.learning_rate, weight_decay=0.0, fused=True)
        rates = torch.optim.lr_scheduler.LambdaLR(adamw, lambda done: rate_factor(done, plan))
        optimizer = accelerator.prepare(adamw)
        batches = islice(_batches(rows, plan.batch_size, seed), plan.updates)
        for done, batch in enumerate(progress(batches, "Training", plan.updates), 1):
            network.train()
            with accelerator.autocast():
                loss = objective(batch)
            if not loss.isfinite():
                raise InputError(f"Training diverged at update {done}. Lower --learning-rate.")
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(weights, _CLIP)
            optimizer.step()
            rates.step()
            optimizer.zero_grad()
            network.eval()
            if (stop and stop(done)) or done == plan.stop_after:
                break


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
    weights = trainable(network, plan)
    network.requires_grad_(False)
    for weight in weights:
        weight.requires_grad_(True)
    try:
        with torch.enable_grad():
            yield weights
    finally:
        network.eval().zero_grad()


def _batches(rows: int, size: int, seed: int) -> Iterator[list[int]]:
    """Full batches from one shuffled pass after another."""
    stream = (row for epoch in count() for row in shuffled(range(rows), seed, f"epoch {epoch}"))
    while True:
        yield list(islice(stream, size))
