"""Training PET's ensembles, one member at a time."""

import gc
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from promptkit.data.targets import label_ids
from promptkit.feedback import warn
from promptkit.methods.pet import labelling
from promptkit.methods.pet.options import Pet, PetEffort
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.training.ensemble import combine, member_folder
from promptkit.training.objectives import AuxiliaryMLM
from promptkit.training.options import Training
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor


@dataclass(frozen=True)
class Member:
    pattern: int
    seed: int
    weight: float
    rows: int
    """That it was trained on, pseudo-labelled ones included."""
    updates: int
    pool: np.ndarray
    test: np.ndarray
    """Its log-probabilities on those rows. The weights themselves are not kept."""


@dataclass(frozen=True)
class Generations:
    task: Task
    pvps: Sequence[PVP]
    model: Model
    labelled: Sequence[Example]
    pool: Sequence[Example]
    test: Sequence[Example]
    """Without their labels."""
    settings: Pet
    training: Training
    effort: PetEffort
    trials: Trials
    seed: int
    home: Path | None = None
    """Where to save the last generation's members, if anywhere."""

    def run(self) -> list[list[Member]]:
        generations: list[list[Member]] = []
        for number in range(self.settings.generations):
            generations.append(self._generation(number, generations[-1] if generations else []))
        return generations

    @cached_property
    def weights(self) -> list[float]:
        """Each pattern's."""
        if self.settings.weighting == "mean" or not self.labelled:
            return [1.0] * len(self.pvps)

        def accuracy(pattern: int) -> float:
            scores = self._new(pattern).log_probs(self.labelled)
            right = scores.argmax(axis=1) == label_ids(self.labelled, self.task)
            return float(np.mean(right & ~np.isnan(scores[:, 0])))

        found = self.trials.map("weighing", range(len(self.pvps)), accuracy)
        if not any(found):
            warn("No pattern gets a labelled row right untrained, so all weigh the same.")
        return found if any(found) else [1.0] * len(found)

    def _generation(self, number: int, earlier: Sequence[Member]) -> list[Member]:
        untrained = not self.labelled and not number
        repetitions = 1 if untrained else self.settings.repetitions or self.effort.repetitions
        patterns = [pattern for pattern in range(len(self.pvps)) for _ in range(repetitions)]
        seeds = [
            random.Random(f"{self.seed}:{number}:{n}").getrandbits(31) for n in range(len(patterns))
        ]
        stage, weights = f"generation-{number}", self.weights
        home = self.home if number == self.settings.generations - 1 else None

        def train(member: int) -> dict[str, np.ndarray]:
            # Untrained repetitions would be alike, so each pattern then has one member.
            before = member if len(earlier) == len(patterns) else patterns[member]
            rows = [*self.labelled, *self._pseudo_labelled(number, before, earlier, seeds[member])]
            predictor, updates = self._new(patterns[member]), 0
            if rows:
                plan = self.settings.member_plan(self.training, self.effort, len(rows))
                predictor.fine_tune(rows, plan, seeds[member])
                updates = plan.updates
            if home:
                save_predictor(predictor, member_folder(home, member))
            return {
                "pool": predictor.log_probs(self.pool),
                "test": predictor.log_probs(self.test),
                "counts": np.array([len(rows), updates]),
            }

        for member in range(len(patterns)):
            if home:
                self.trials.redo_if_damaged(member_folder(home, member), stage, member)
        results = self.trials.map(stage, range(len(patterns)), train)
        return [
            Member(
                pattern,
                seed,
                weights[pattern],
                int(r["counts"][0]),
                int(r["counts"][1]),
                r["pool"],
                r["test"],
            )
            for pattern, seed, r in zip(patterns, seeds, results, strict=True)
        ]

    def _new(self, pattern: int) -> PromptPredictor:
        gc.collect()  # The last member may live on in a reference cycle.
        prompted = Prompted(LanguageModel(self.model), self.pvps[pattern])
        predictor = PromptPredictor(self.task, prompted, [*self.labelled, *self.pool[:100]])
        weight = self.settings.auxiliary_weight(self.effort)
        return (
            replace(predictor, loss=AuxiliaryMLM(self.pool, weight))
            if weight and self.pool
            else predictor
        )

    def _pseudo_labelled(
        self, generation: int, member: int, earlier: Sequence[Member], seed: int
    ) -> list[Example]:
        if not earlier:
            return []
        generator, labels = random.Random(seed), self.task.labels
        chosen = labelling.teachers(member, len(earlier), self.settings.teacher_share, generator)
        scores = combine([earlier[n].pool for n in chosen], [earlier[n].weight for n in chosen])
        counts = [sum(row.label == label for row in self.labelled) for label in labels]
        wanted = labelling.quotas(counts, generation, self.settings.growth)
        first_of_zero_shot = not self.labelled and generation == 1
        drawn = labelling.draw(scores, wanted, labels, generator, first_of_zero_shot)
        return [replace(self.pool[row], label=labels[label]) for row, label in drawn]
