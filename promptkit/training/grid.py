"""LM-BFF's published protocol: a grid of settings, and the checkpoint that is best on a dev set."""

import gc
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from torch import Tensor

from promptkit import files, process_group
from promptkit.data.metrics import load_metrics, measure
from promptkit.feedback import collect_warnings, progress
from promptkit.models.capabilities import is_local
from promptkit.prompts.example import Example
from promptkit.runs import model_folder
from promptkit.runs.trials import Trials
from promptkit.training.head import HeadPredictor
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.options import Plan, Training
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor

BATCH_SIZES = (2, 4, 8)
LEARNING_RATES = (1e-5, 2e-5, 5e-5)
CHECKPOINTS = 10

Trainable = HeadPredictor | PromptPredictor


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
    task, interval = predictor.task, max(1, plan.updates // CHECKPOINTS)
    metrics, best = load_metrics(task), None
    copies: list[tuple[Tensor, Tensor]] = []

    def evaluate(done: int) -> bool:
        nonlocal best
        if done % interval == 0 or done == plan.updates:
            with collect_warnings():  # An early checkpoint may have an undefined correlation.
                scores = measure(dev, predictor.log_probs(dev), task, metrics)
            score = scores.metrics.get(task.metrics[0], -1.0) if scores else -1.0
            if best is None or score > best.score:
                best = Checkpoint(score, done)
                copies.clear()
                for weight in _trained_weights(predictor) if rewind else ():
                    copies.append((weight, weight.detach().to("cpu", copy=True)))
        if done == plan.updates:  # Within the loop, since LoRA's adapters are merged as it ends.
            for weight, copy in copies:
                weight.data.copy_(copy)
        return False

    predictor.fine_tune(train, plan, seed, evaluate)
    return best or Checkpoint(-1.0, 0)


def _trained_weights(predictor: Trainable) -> list[Tensor]:
    """The weights that the running loop trains."""
    model = predictor.model if isinstance(predictor, HeadPredictor) else predictor.prompted.model
    assert is_local(model)
    return [weight for weight in model.network.parameters() if weight.requires_grad]


@dataclass(frozen=True)
class Grid:
    """A search over batch sizes and rates, with a trial for each pair.

    Training on a GPU is not repeatable, so each trial saves its best checkpoint for as long as it
    may win. That is at most one model for each process, and one more for the best so far.
    """

    new: Callable[[], Trainable]
    """Makes an untrained predictor."""
    train: Sequence[Example]
    dev: Sequence[Example]
    trials: Trials
    seed: int

    def search(
        self, plan: Plan, training: Training, folder: Path, used: LabelsUsed | None = None
    ) -> Plan:
        """Save the best checkpoint of all in `folder`, with a record of the labels it `used`.

        Returns its plan, with its update as `stop_after`. A setting that the user gave stays.
        """
        sizes = [training.batch_size] if training.batch_size else BATCH_SIZES
        rates = [rate * training.rate_factor for rate in LEARNING_RATES]
        rates = [training.learning_rate] if training.learning_rate else rates
        plans = [replace(plan, batch_size=b, learning_rate=r) for b, r in product(sizes, rates)]
        assert self.trials.folder is not None
        group, checkpoints = process_group.current(), self.trials.folder / "checkpoints"
        numbers = range(len(plans))
        folders = [checkpoints / str(n) for n in numbers]

        def attempt(n: int) -> dict[str, float]:
            gc.collect()  # The last model may live on in a reference cycle.
            predictor = self.new()
            best = best_checkpoint(
                predictor, self.train, self.dev, plans[n], self.seed, rewind=True
            )
            save_predictor(predictor, folders[n], used)
            return vars(best)

        # In rounds, so that a loser is removed only once all are recorded and none is writing.
        results: list[dict[str, float]] = []
        for start in progress(numbers[:: group.size], "Grid"):
            results += self.trials.map("grid", numbers[start : start + group.size], attempt)
            best = max(range(len(results)), key=lambda n: results[n]["score"])
            for loser in folders[:best] + folders[best + 1 : len(results)]:
                group.lead(partial(files.remove, loser))
        if group.lead(lambda: model_folder.first_damaged_file(folder)):
            # If the winner's weights have been lost, its setting alone is trained again.
            self.trials.redo_if_damaged(folders[best], "grid", best)
            (results[best],) = self.trials.map("grid", [best], attempt)
            group.lead(lambda: _copy_model(folders[best], folder))
        group.lead(lambda: files.remove(checkpoints))
        return replace(plans[best], stop_after=int(results[best]["update"]))


def _copy_model(source: Path, destination: Path) -> None:
    with model_folder.replacing(destination) as scratch:
        shutil.copytree(source, scratch, dirs_exist_ok=True)
