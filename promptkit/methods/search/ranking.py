"""Ranking candidates by how well they learn from some labelled rows and score the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptkit.data.targets import row_losses, targets
from promptkit.methods.search.learners import LEARNERS, Candidate
from promptkit.methods.search.options import SearchEffort
from promptkit.models.backends import ask
from promptkit.models.capabilities import ScoresSlots, is_local
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection import criteria
from promptkit.selection.criteria import Block, Schedule
from promptkit.selection.halving import successive_halving
from promptkit.training.options import Plan, Training
from promptkit.training.prompting import PromptPredictor

FROZEN_CAVEAT = (
    "No candidate was fine-tuned. A frozen model learns nothing from folds, so its CV and MDL are "
    "both the plain loss on the labelled rows."
)


def raw_losses(log_probs: np.ndarray, rows: Sequence[Example], task: Task) -> np.ndarray:
    """Each row's loss, capped so that one wildly confident mistake cannot outweigh all the rest."""
    return row_losses(np.maximum(log_probs, np.log(1e-6)), targets(rows, task))


@dataclass(frozen=True)
class Ranked:
    candidate: int
    loss: float
    ranked_by: str
    """The learner behind `loss`. Losses compare only within one learner and one count of rows."""
    rows: int


@dataclass(frozen=True)
class Ranker:
    """A model, and the labelled rows on which candidates are proposed and ranked."""

    model: ScoresSlots
    task: Task
    rows: Sequence[Example]
    trials: Trials
    seed: int
    dev: Sequence[Example] = ()
    """LM-BFF's extra labelled rows. If there are any, they rank the finalists."""

    def rank(
        self,
        learner: str,
        candidates: Sequence[Candidate],
        schedule: Schedule,
        survivors: int,
        among: Sequence[int] | None = None,
    ) -> list[Ranked]:
        """Rank the candidates, or those numbered `among`, by successive halving."""
        learn = LEARNERS[learner](self.model, self.task, self.seed)

        def losses(number: int, block: Block) -> list[float]:
            train, test = ([self.rows[n] for n in side] for side in (block.train, block.test))
            return self.losses(learn.log_probs(candidates[number], train, test), test)

        among = range(len(candidates)) if among is None else among
        standings = successive_halving(among, schedule, losses, self.trials, learner, survivors)
        return [Ranked(s.candidate, s.loss, learner, s.rows_scored) for s in standings]

    def rerank(
        self, pvps: Sequence[PVP], screened: Sequence[Ranked], effort: SearchEffort, criterion: str
    ) -> list[Ranked]:
        """`screened` with its first few ranked again after fine-tuning."""
        finalists = [entry.candidate for entry in screened[: effort.finalists]]
        plan = Training(updates=effort.fold_updates).plan(effort, len(self.rows))
        if self.dev:
            ranked = self._on_dev(pvps, finalists, plan)
        else:
            candidates = [Candidate(pvp, plan) for pvp in pvps]
            labels = [row.label for row in self.rows]
            schedule = criteria.schedule(criterion, labels, effort.folds, len(self.task.labels))
            ranked = self.rank("fine-tuned", candidates, schedule, survivors=2, among=finalists)
        return [*ranked, *screened[len(finalists) :]]

    def losses(self, log_probs: np.ndarray, rows: Sequence[Example]) -> list[float]:
        if not (self.task.open_vocabulary and is_local(self.model)):
            return raw_losses(log_probs, rows, self.task).tolist()
        # An answer that the vocabulary lacks must not look like an even guess between two.
        log_probs = np.nan_to_num(log_probs, nan=-np.log(len(self.model.tokenizer)))
        return row_losses(log_probs, targets(rows, self.task)).tolist()

    def _on_dev(self, pvps: Sequence[PVP], finalists: Sequence[int], plan: Plan) -> list[Ranked]:
        from promptkit.training.grid import best_checkpoint
        from promptkit.training.loop import restoring

        def dev_error(number: int) -> float:
            assert is_local(self.model)
            with restoring(self.model, plan):
                predictor = PromptPredictor(self.task, ask(self.model, pvps[number]))
                return 1 - best_checkpoint(predictor, self.rows, self.dev, plan, self.seed).score

        losses = zip(finalists, self.trials.map("dev", finalists, dev_error), strict=True)
        ranked = [Ranked(number, loss, "dev set", len(self.dev)) for number, loss in losses]
        return sorted(ranked, key=lambda entry: entry.loss)
