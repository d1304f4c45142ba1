"""How to fine-tune. Importing this loads no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

from promptkit.errors import InputError, require_at_least
from promptkit.json_types import JsonObject
from promptkit.models.options import DEFAULT_RETRIEVER, Model
from promptkit.options import Effort, by_effort, check_choices, one_of

LORA_RANK = 8
BATCH_SIZE = 8

Stop = Callable[[int], bool] | None
"""Called after each update with their count, and dropout off. True ends the training."""

_MAX_STRETCH = 5
"""The largest factor by which the updates grow to cover an effort's `passes`."""
# Adapters start at zero and are few, so they need longer steps than whole weights do.
_LORA_RATE_FACTOR = 10


@dataclass(frozen=True)
class TrainingEffort(Effort):
    """Under the papers' protocol, the embeddings are tuned too and the rate has no warm-up."""

    updates: int = by_effort(20, 40, 1000)
    passes: int = by_effort(2, 6, 2)
    """With many rows, the updates grow to read each row this many times."""
    learning_rate: float = by_effort(3e-5, 2e-5, 1e-5)


@dataclass(frozen=True)
class Training:
    """How to fine-tune.

    Args:
        method: prompt tunes the model on a PVP, adapet adds ADAPET's losses, and head trains a new
            classification head with no prompt.
        updates: Optimiser steps. By default, set by `effort`.
        learning_rate: The peak learning rate. By default, set by `effort`.
        batch_size: Rows in one update, over all passes and processes. By default 8. With a chat
            prompt, 2 to 8, by the number of rows.
        train_embeddings: Also tune the embeddings and the language-model head, which is slower.
            With a chat prompt, this tunes every weight in place of an adapter.
        demos: Write one similar labelled row of each class beside every row, as LM-BFF does.
        demo_draws: Sets of demonstrations that a prediction averages. By default, set by `effort`.
        embedder: The sentence-transformers model that finds similar rows. By default
            all-MiniLM-L6-v2.
        accumulation: Split each update into so many passes, to save memory.
        gradient_checkpointing: Save memory by recomputing activations.
        lora: Train adapters of this rank, and merge them in afterwards. The bare flag means 8.
        precision: The precision of training. auto follows accelerate's settings, and else the
            dtype.
        mask_rate: The largest share of a row that ADAPET masks. By default 0.105.

    Example:
        >>> Training(updates=100, learning_rate=1e-5, lora=8).updates
        100
    """

    method: str = one_of("prompt", "head", "adapet")
    updates: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    train_embeddings: bool = False
    demos: bool = False
    demo_draws: int | None = None
    embedder: str | None = None
    accumulation: int = 1
    gradient_checkpointing: bool = False
    lora: int | None = None
    precision: str = one_of("auto", "float32", "bfloat16")
    mask_rate: float | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(0, updates=self.updates)
        require_at_least(1, batch_size=self.batch_size, demo_draws=self.demo_draws)
        require_at_least(1, accumulation=self.accumulation, lora=self.lora)
        if self.lora and self.train_embeddings:
            raise InputError("--lora leaves the embeddings as they are. Drop --train-embeddings.")
        if not self.demos and (self.demo_draws or self.embedder):
            raise InputError("--demo-draws and --embedder go with --demos.")
        if self.demos and self.method != "prompt":
            raise InputError(f"--demos goes with --method prompt, not {self.method}.")
        if self.mask_rate is not None and not (self.method == "adapet" and 0 < self.mask_rate < 1):
            raise InputError("A mask rate is between 0 and 1, and goes with --method adapet.")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise InputError(f"learning-rate is {self.learning_rate}; it must be between 0 and 1.")

    @property
    def retriever(self) -> Model:
        return Model(self.embedder or DEFAULT_RETRIEVER)

    def plan(self, effort: TrainingEffort, rows: int) -> "Plan":
        batch_size = min(self.batch_size or BATCH_SIZE, rows)
        enough = min(math.ceil(effort.passes * rows / batch_size), _MAX_STRETCH * effort.updates)
        updates = max(effort.updates, enough) if self.updates is None else self.updates
        plan = Plan(
            updates,
            self.learning_rate or effort.learning_rate * self.rate_factor,
            batch_size,
            train_embeddings=self.train_embeddings or (effort.published and not self.lora),
            accumulation=self.accumulation,
            gradient_checkpointing=self.gradient_checkpointing,
            lora=self.lora,
            precision=self.precision,
            mask_rate=self.mask_rate,
        )
        return replace(plan, warmup=0.0) if effort.published else plan

    @property
    def rate_factor(self) -> int:
        """The factor on every default learning rate."""
        return _LORA_RATE_FACTOR if self.lora else 1


@dataclass(frozen=True)
class Plan:
    """Everything that the loop needs, with nothing left to default."""

    updates: int
    learning_rate: float
    batch_size: int
    warmup: float = 0.1
    """The share of the updates over which the rate rises. It then falls linearly to zero."""
    train_embeddings: bool = False
    weight_decay: float = 0.0
    """AdamW's decay, which applies to the matrices only."""
    accumulation: int = 1
    gradient_checkpointing: bool = False
    lora: int | None = None
    precision: str = "auto"
    stop_after: int | None = None
    """The update whose checkpoint a dev set chose. It is only reported."""
    upper_half: bool = False
    """Tune only the upper half of the layers, which spares the backward pass through the rest."""
    mask_rate: float | None = None

    def summary(self) -> JsonObject:
        """The schedule, and whatever else is not the default."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def rows_seen(self, rows: int) -> int:
        return min(rows, self.updates * self.batch_size)

    def capped_to(self, rows: int) -> "Plan":
        """This plan with its batch size capped at `rows`."""
        return replace(self, batch_size=min(self.batch_size, rows))
