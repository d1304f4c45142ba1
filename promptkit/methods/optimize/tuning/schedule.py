"""How long to tune a chat model, from the number of labelled rows alone."""

import math
from dataclasses import dataclass, replace

from promptkit.options import Effort, by_effort
from promptkit.training.options import BATCH_SIZE, LORA_RANK, Plan, Training

_ADAPTER_RATE, _FULL_RATE = 1e-3, 5e-5
_ROWS_FOR_A_BATCH_OF_ONE = 8
"""The batch grows with the square root of the number of rows: 2 for 32 rows, and 6 for 300."""
_CPU_TOKENS, _CHECKPOINTED_CPU_TOKENS = 384, 2048
"""The tokens in one pass whose activations take about as much memory as a 360M model's weights."""


@dataclass(frozen=True)
class ChatTuningEffort(Effort):
    passes: int = by_effort(2, 3, 5)
    rows_read: tuple[int, int] = by_effort((32, 500), (64, 2000), (160, 50_000))
    """The fewest and the most that the passes add up to. Each row is still read at least once."""
    taught_rows: int = by_effort(100, 500, 10_000)
    """The most blank rows that a teacher answers."""


def plan_for(training: Training, effort: ChatTuningEffort, row_count: int) -> Plan:
    usual_size = round(math.sqrt(row_count / _ROWS_FOR_A_BATCH_OF_ONE))
    batch_size = min(training.batch_size or min(max(usual_size, 2), BATCH_SIZE), row_count)
    fewest, most = effort.rows_read
    rows_read = max(min(effort.passes * row_count, most), fewest, row_count)
    rank = None if training.train_embeddings else training.lora or LORA_RANK
    # An update moves the weights in proportion to the rank.
    rate = _ADAPTER_RATE * min(LORA_RANK / rank, 1) if rank else _FULL_RATE
    return Plan(
        math.ceil(rows_read / batch_size) if training.updates is None else training.updates,
        training.learning_rate or rate,
        batch_size,
        train_embeddings=training.train_embeddings,
        accumulation=training.accumulation,
        gradient_checkpointing=training.gradient_checkpointing,
        lora=rank,
        precision=training.precision,
    )


def within_main_memory(plan: Plan, longest: int, shared: int) -> Plan:
    """The same updates in smaller passes, as a CPU gives no error to retry on when memory is short.

    `longest` is the most tokens in a row, and `shared` those that a pass reads once for all rows.
    """
    if plan.gradient_checkpointing or longest > _CPU_TOKENS:
        plan, rows = replace(plan, gradient_checkpointing=True), _CHECKPOINTED_CPU_TOKENS // longest
    else:
        rows = (_CPU_TOKENS - shared) // (longest - shared)
    passes = math.ceil(plan.batch_size / max(rows, 1))
    return replace(plan, accumulation=max(plan.accumulation, passes))
