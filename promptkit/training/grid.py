"""LM-BFF's published protocol: a grid of settings, and the checkpoint that is best on a dev set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

from promptkit.data.metrics import load_metrics, measure
from promptkit.feedback import collect_warnings
from promptkit.prompts.example import Example
from promptkit.runs.trials import Trials
from promptkit.training.options import Plan, Training
from promptkit.training.predictor import Predictor

BATCH_SIZES = (2, 4, 8)
LEARNING_RATES = (1e-5, 2e-5, 5e-5)
CHECKPOINTS = 10


class Trainable(Predictor, Protocol):
    def fine_tune(
        self,
        rows: Sequence[Example],
        plan: Plan,
        seed: int,
        stop: Callable[[int], bool] | None = None,
    ) -> None: ...


@dataclass(frozen=True)
class Checkpoint:
    score: float
    update: int


def best_checkpoint(
    predictor: Trainable, train: Sequence[Example], dev: Sequence[Example], plan: Plan, seed: int
) -> Checkpoint:
    """By the task's first metric, and the earliest of a tie."""
    task, every = predictor.task, max(1, plan.updates // CHECKPOINTS)
    metrics, seen = load_metrics(task), []

    def look(done: int) -> bool:
        if done % every == 0 or done == plan.updates:
            with collect_warnings():  # An early checkpoint's undefined correlation is no news.
                scores = measure(dev, predictor.log_probs(dev), task, metrics)
            score = scores.metrics.get(task.metrics[0], -1.0) if scores else -1.0
            seen.append(Checkpoint(score, done))
        return False

    predictor.fine_tune(train, plan, seed, look)
    return max(seen, key=lambda checkpoint: checkpoint.score, default=Checkpoint(-1.0, 0))


def search_grid(
    new: Callable[[], Trainable],
    train: Sequence[Example],
    dev: Sequence[Example],
    plan: Plan,
    training: Training,
    trials: Trials,
    seed: int,
) -> Plan:
    """The best plan, set to stop at its best checkpoint. A setting that the user gave stays.

    Training is repeatable, so the winner is trained again instead of every run keeping weights.
    """
    sizes = [training.batch_size] if training.batch_size else BATCH_SIZES
    rates = (
        [training.learning_rate]
        if training.learning_rate
        else [rate * training.speed for rate in LEARNING_RATES]
    )
    plans = [replace(plan, batch_size=b, learning_rate=r) for b, r in product(sizes, rates)]

    def attempt(number: int) -> dict[str, float]:
        return vars(best_checkpoint(new(), train, dev, plans[number], seed))

    found = trials.map("grid", range(len(plans)), attempt)
    best = max(range(len(plans)), key=lambda number: found[number]["score"])
    return replace(plans[best], stop_after=found[best]["update"])
