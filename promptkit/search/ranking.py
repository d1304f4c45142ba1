"""Ranking PVPs from the few labels: screen all on the frozen model, then fine-tune the best."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.data.targets import row_losses, targets
from promptkit.feedback import warn
from promptkit.models.language_model import LanguageModel
from promptkit.models.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.options import Effort
from promptkit.runs.trials import Trials
from promptkit.selection import criteria
from promptkit.selection.criteria import Block, Schedule
from promptkit.selection.halving import Standing, successive_halving
from promptkit.training.loop import restoring
from promptkit.training.options import Plan, Training
from promptkit.training.prompting import PromptPredictor

_FIRST_LOOK = 8
"""Rows that every candidate is scored on before any is dropped."""


@dataclass(frozen=True)
class Ranked:
    candidate: int
    loss: float
    ranked_by: str
    """The learner behind `loss`. Losses compare only within one learner and one count of rows."""
    rows: int


@dataclass(frozen=True)
class Ranker:
    model: LanguageModel
    task: Task
    rows: Sequence[Example]
    trials: Trials
    seed: int

    def rank(
        self, pvps: Sequence[PVP], effort: Effort, criterion: str, protected: Collection[int] = ()
    ) -> list[Ranked]:
        """Best first. The `protected` candidates are screened on every row."""
        screened = self.screen(pvps, effort, protected)
        finalists = [entry.candidate for entry in screened[: effort.finalists]]
        if len(finalists) < 2:
            warn(
                "No candidate was fine-tuned. A frozen model learns nothing from folds, so its "
                "CV and MDL are both the plain loss on the labelled rows."
            )
            return screened
        labels = [row.label for row in self.rows]
        schedule = criteria.schedule(criterion, labels, effort.folds, len(self.task.labels))
        plan = Training(updates=effort.fold_updates).plan(effort, len(self.rows))

        def learner(candidate: int, block: Block) -> list[float]:
            return self.fine_tuned_losses(pvps[candidate], block, plan)

        standings = successive_halving(
            finalists, schedule, learner, self.trials, "fine-tuning", survivors=2
        )
        return _ranked(standings, "fine-tuned") + screened[len(finalists) :]

    def screen(
        self, pvps: Sequence[PVP], effort: Effort, protected: Collection[int] = ()
    ) -> list[Ranked]:
        ranker = replace(self, rows=in_turns(self.rows)[: effort.screening_rows])
        size, step = len(ranker.rows), max(_FIRST_LOOK, len(self.task.labels))
        blocks = [Block((), tuple(range(size)[at : at + step])) for at in range(0, size, step)]
        standings = successive_halving(
            range(len(pvps)),
            Schedule(tuple(blocks)),
            lambda candidate, block: ranker.frozen_losses(pvps[candidate], block),
            self.trials,
            "screening",
            survivors=effort.screened,
            protected=protected,
        )
        return _ranked(standings, "frozen")

    def frozen_losses(self, pvp: PVP, block: Block) -> list[float]:
        rows = [self.rows[index] for index in block.test]
        return self.losses(Prompted(self.model, pvp).log_probs(rows), rows)

    def fine_tuned_losses(self, pvp: PVP, block: Block, plan: Plan) -> list[float]:
        train = [self.rows[index] for index in block.train if pvp.ask(self.rows[index])]
        with restoring(self.model.network, plan):
            if train:
                predictor = PromptPredictor(self.task, Prompted(self.model, pvp))
                predictor.fine_tune(train, plan, self.seed)
            losses = self.frozen_losses(pvp, block)
        self.model.tuned = False
        return losses

    def losses(self, log_probs: np.ndarray, rows: Sequence[Example]) -> list[float]:
        # One wildly confident mistake should not outweigh every other row.
        floored = np.maximum(log_probs, np.log(1e-6))
        return row_losses(floored, targets(rows, self.task)).tolist()


def _ranked(standings: Sequence[Standing], learner: str) -> list[Ranked]:
    return [Ranked(s.candidate, s.loss, learner, s.rows_scored) for s in standings]
