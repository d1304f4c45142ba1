"""The three ways in which a candidate can learn from some rows before it scores others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.models.asking import Asking
from promptkit.models.backends import ask
from promptkit.models.capabilities import ScoresSlots, is_local
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Part
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.training.demonstrations import with_demonstrations
from promptkit.training.options import Plan
from promptkit.training.prompting import PromptPredictor

Rows = Sequence[Example]


@dataclass(frozen=True)
class Candidate:
    pvp: PVP
    plan: Plan | None = None


@dataclass(frozen=True)
class Frozen:
    model: ScoresSlots
    task: Task
    seed: int

    def prompted(self, candidate: Candidate) -> Asking:
        if not self.task.open_vocabulary:
            return ask(self.model, candidate.pvp)

        from promptkit.models.weights import OpenPrompted

        assert is_local(self.model)
        return OpenPrompted(self.model, candidate.pvp)

    def log_probs(self, candidate: Candidate, train: Rows, test: Rows) -> np.ndarray:
        return self.prompted(candidate).log_probs(test)


class InContext(Frozen):
    def log_probs(self, candidate: Candidate, train: Rows, test: Rows) -> np.ndarray:
        """A test row that is also in `train` is shown only the rows before it.

        Those inputs all start alike, so a causal model scores a whole ordering in one pass.
        """
        prompted, positions = self.prompted(candidate), {id(row): n for n, row in enumerate(train)}

        def context(row: Example, parts: list[Part]) -> list[Part]:
            return with_demonstrations(prompted, train[: positions.get(id(row))], parts)

        return prompted.log_probs(test, context)


class FineTuned(Frozen):
    def log_probs(self, candidate: Candidate, train: Rows, test: Rows) -> np.ndarray:
        from promptkit.training.loop import restoring
        from promptkit.training.objectives import adapet_loss, prompt_loss

        assert candidate.plan is not None and is_local(self.model)
        loss = adapet_loss if candidate.plan.mask_rate else prompt_loss
        predictor = PromptPredictor(self.task, self.prompted(candidate), loss=loss)
        with restoring(self.model, candidate.plan):
            if usable := [row for row in train if predictor.prompted.cloze(row)]:
                predictor.fine_tune(usable, candidate.plan, self.seed)
            return predictor.log_probs(test)


LEARNERS = {"frozen": Frozen, "in-context": InContext, "fine-tuned": FineTuned}
