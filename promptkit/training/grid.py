"""LM-BFF's published protocol: a grid of settings, and the checkpoint that is best on a dev set."""

import gc
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from promptkit import files, process_group
from promptkit.data.metrics import load_metrics, measure
from promptkit.feedback import collect_warnings, progress
from promptkit.prompts.example import Example
from promptkit.runs import model_folder
from promptkit.runs.trials import Trials
from promptkit.training.head import HeadPredictor
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.options import Plan, Training
from promptkit.training.predictor import Predictor, save_predictor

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
    predictor: Trainable,
    train: Sequence[Example],
    dev: Sequence[Example],
    plan: Plan,
    seed: int,
    rewind: bool = False,
) -> Checkpoint:
    """Train, and find the checkpoint that is best on `dev` by the task's first metric.

    The earliest wins a tie. With `rewind`, the predictor ends with that checkpoint's weights.
    """
    task, every = predictor.task, max(1, plan.updates // CHECKPOINTS)
    metrics, best = load_metrics(task), None
    kept: list[tuple[Tensor, Tensor]] = []

    def look(done: int) -> bool:
        nonlocal best
        if done % every == 0 or done == plan.updates:
            with collect_warnings():  # An early checkpoint's undefined correlation is no news.
                scores = measure(dev, predictor.log_probs(dev), task, metrics)
            score = scores.metrics.get(task.metrics[0], -1.0) if scores else -1.0
            if best is None or score > best.score:
                best = Checkpoint(score, done)
                kept.clear()
                if rewind:
                    kept.extend((w, w.detach().to("cpu", copy=True)) for w in _learning(predictor))
        if done == plan.updates:  # Within the loop, since LoRA's adapters are merged as it ends.
            for weight, copy in kept:
                weight.data.copy_(copy)
        return False

    predictor.fine_tune(train, plan, seed, look)
    return best or Checkpoint(-1.0, 0)


def _learning(predictor: Any) -> list[Tensor]:
    """The weights that the running loop trains."""
    model = predictor.model if isinstance(predictor, HeadPredictor) else predictor.prompted.model
    return [weight for weight in model.network.parameters() if weight.requires_grad]


@dataclass(frozen=True)
class Grid:
    """A search over batch sizes and rates, with a trial for each pair.

    Training on a GPU is not repeatable, so each trial saves its best checkpoint for as long as it
    may win. That is at most one model for each process, and one more for the best so far.
    """

    new: Callable[[], Trainable]
    train: Sequence[Example]
    dev: Sequence[Example]
    trials: Trials
    seed: int

    def search(
        self, plan: Plan, training: Training, home: Path, used: LabelsUsed | None = None
    ) -> Plan:
        """Save the best checkpoint of all in `home`, with a record of the labels it `used`.

        Returns its plan, with its update as `stop_after`. A setting that the user gave stays.
        """
        sizes = [training.batch_size] if training.batch_size else BATCH_SIZES
        rates = [rate * training.speed for rate in LEARNING_RATES]
        rates = [training.learning_rate] if training.learning_rate else rates
        plans = [replace(plan, batch_size=b, learning_rate=r) for b, r in product(sizes, rates)]
        assert self.trials.folder is not None
        group, held = process_group.current(), self.trials.folder / "checkpoints"
        numbers, homes = range(len(plans)), [held / str(n) for n in range(len(plans))]

        def attempt(number: int) -> dict[str, float]:
            gc.collect()  # The last model may live on in a reference cycle.
            own = self.new()
            best = best_checkpoint(own, self.train, self.dev, plans[number], self.seed, rewind=True)
            save_predictor(own, homes[number], used)
            return vars(best)

        # In rounds, so that a loser is removed only once all are recorded and none is writing.
        found: list[dict[str, Any]] = []
        for start in progress(numbers[:: group.size], "Grid"):
            found += self.trials.map("grid", numbers[start : start + group.size], attempt)
            best = max(range(len(found)), key=lambda number: found[number]["score"])
            losers = [homes[number] for number in range(len(found)) if number != best]
            group.lead(partial(_remove, losers))
        if group.lead(lambda: model_folder.damage(home)):
            # If the winner's weights have been lost, its setting alone is trained again.
            self.trials.redo_if_damaged(homes[best], "grid", best)
            (found[best],) = self.trials.map("grid", [best], attempt)
            group.lead(lambda: _copy_model(homes[best], home))
        group.lead(partial(_remove, [held]))
        return replace(plans[best], stop_after=found[best]["update"])


def _remove(folders: Sequence[Path]) -> None:
    for folder in folders:
        files.remove(folder)


def _copy_model(source: Path, home: Path) -> None:
    with model_folder.replacing(home) as scratch:
        shutil.copytree(source, scratch, dirs_exist_ok=True)
