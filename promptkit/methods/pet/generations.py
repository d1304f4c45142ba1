"""Training PET's ensembles, one member at a time."""

import gc
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from promptkit.data.corpus import Draw
from promptkit.data.targets import label_ids
from promptkit.feedback import warn
from promptkit.methods.pet import labelling
from promptkit.methods.pet.options import Pet, PetEffort
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.options import Model
from promptkit.models.weights import LanguageModel, Prompted
from promptkit.prompts.example import Example
from promptkit.training.ensemble import combine, member_folder
from promptkit.training.objectives import AuxiliaryMLM, prompt_loss
from promptkit.training.options import Training
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor


@dataclass(frozen=True)
class Member:
    """What is kept of one model of an ensemble: its scores, and not its weights."""

    pattern: int
    seed: int
    weight: float
    pool: np.ndarray
    """Its (rows, labels) log-probabilities on the unlabelled rows."""
    test: np.ndarray
    """Its (rows, labels) log-probabilities on the test rows."""
    rows: int
    """How many rows it was trained on, pseudo-labelled ones included."""
    updates: int


@dataclass(frozen=True)
class Generations:
    """Trains PET's one ensemble, or iPET's several. A member is dropped once it has scored."""

    setup: Setup
    draw: Draw
    job: Job
    model: Model
    settings: Pet
    training: Training
    effort: PetEffort

    @cached_property
    def pool(self) -> list[Example]:
        """The unlabelled rows that the teachers annotate."""
        return self.draw.unlabelled[: self.settings.pool or self.effort.pool]

    @property
    def blind_test(self) -> list[Example]:
        """The test rows without their labels, which no model may see."""
        return [row.unlabelled() for row in self.draw.test]

    def ensembles(self, folder: Path | None) -> list[list[Member]]:
        """Each generation's members. Those of the last are saved in `folder`, if it is given."""
        generations: list[list[Member]] = []
        for number in range(self.settings.generations):
            previous = generations[-1] if generations else []
            is_last = number == self.settings.generations - 1
            generations.append(self._generation(number, previous, folder if is_last else None))
        return generations

    @cached_property
    def weights(self) -> list[float]:
        """Each pattern's weight in the ensemble: its accuracy before training, or else 1."""
        if self.settings.weighting == "mean" or not self.draw.labelled:
            return [1.0] * len(self.setup.pvps)

        def accuracy(pattern: int) -> float:
            scores = self._untrained(pattern).log_probs(self.draw.labelled)
            correct = scores.argmax(axis=1) == label_ids(self.draw.labelled, self.setup.task)
            return float(np.mean(correct & ~np.isnan(scores[:, 0])))

        accuracies = self.job.trials.map("weighing", range(len(self.setup.pvps)), accuracy)
        if not any(accuracies):
            warn("No pattern gets a labelled row right untrained, so all weigh the same.")
        return accuracies if any(accuracies) else [1.0] * len(accuracies)

    def _generation(self, number: int, previous: list[Member], folder: Path | None) -> list[Member]:
        labelled, trials = self.draw.labelled, self.job.trials
        untrained = not labelled and not number
        repetitions = 1 if untrained else self.settings.repetitions or self.effort.repetitions
        patterns = [pattern for pattern in range(len(self.setup.pvps)) for _ in range(repetitions)]
        members = range(len(patterns))
        seeds = [random.Random(f"{self.job.seed}:{number}:{n}").getrandbits(31) for n in members]
        stage, weights = f"generation-{number}", self.weights
        grown = number > (0 if labelled else 1)  # With no labels, generation 0 is not trained.

        def train(member: int) -> dict[str, np.ndarray]:
            # Untrained repetitions would be alike, so each pattern then has one member.
            predecessor = member if len(previous) == len(patterns) else patterns[member]
            rows = [*labelled, *self._pseudo_labelled(number, predecessor, previous, seeds[member])]
            predictor, updates = self._untrained(patterns[member]), 0
            if rows:
                plan = self.settings.member_plan(self.training, self.effort, len(rows), grown)
                predictor.fine_tune(rows, plan, seeds[member])
                updates = plan.updates
            if folder:
                save_predictor(predictor, member_folder(folder, member), self.setup.used)
            return {
                "pool": predictor.log_probs(self.pool),
                "test": predictor.log_probs(self.blind_test),
                "counts": np.array([len(rows), updates]),
            }

        for member in members:
            if folder:
                trials.redo_if_damaged(member_folder(folder, member), stage, member)
        results = zip(patterns, seeds, trials.map(stage, members, train), strict=True)
        return [
            Member(pattern, seed, weights[pattern], r["pool"], r["test"], *r["counts"].tolist())
            for pattern, seed, r in results
        ]

    def _untrained(self, pattern: int) -> PromptPredictor:
        gc.collect()  # The last member may live on in a reference cycle.
        prompted = Prompted(LanguageModel(self.model), self.setup.pvps[pattern])
        weight = self.settings.auxiliary_weight(self.effort)
        loss = AuxiliaryMLM(self.pool, weight) if weight and self.pool else prompt_loss
        sample_rows = [*self.draw.labelled, *self.pool[:100]]
        return PromptPredictor(self.setup.task, prompted, sample_rows, loss=loss)

    def _pseudo_labelled(
        self, generation: int, member: int, previous: Sequence[Member], seed: int
    ) -> list[Example]:
        """Rows of the pool with the labels that teachers of the `previous` generation give them."""
        if not previous:
            return []
        generator, labels = random.Random(seed), self.setup.task.labels
        # The paper has many members and a large pool. With few of each, one teacher's mistakes
        # and the remainder of an even draw would be passed on whole.
        is_small, share = not self.effort.published, self.settings.teacher_share
        numbers = labelling.teachers(member, len(previous), share, generator, 2 if is_small else 1)
        teachers = [previous[number] for number in numbers]
        scores = combine([t.pool for t in teachers], [t.weight for t in teachers])
        counts = [sum(row.label == label for row in self.draw.labelled) for label in labels]
        ratio = labelling.evened(counts) if is_small else counts
        quotas = labelling.quotas(ratio, generation, self.settings.growth)
        first_of_zero_shot = not self.draw.labelled and generation == 1
        drawn = labelling.draw(scores, quotas, labels, generator, first_of_zero_shot, is_small)
        return [replace(self.pool[row], label=labels[label]) for row, label in drawn]
