"""Ranking from the few labels: screen all on the frozen model, then fine-tune the best."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.data.targets import row_losses, targets
from promptkit.feedback import warn
from promptkit.methods.search.learners import LEARNERS, Candidate
from promptkit.methods.search.options import SearchEffort
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection import criteria
from promptkit.selection.criteria import Block, Schedule
from promptkit.selection.halving import successive_halving
from promptkit.training.grid import best_checkpoint
from promptkit.training.loop import restoring
from promptkit.training.options import Training
from promptkit.training.prompting import PromptPredictor

FROZEN_CAVEAT = (
    "No candidate was fine-tuned. A frozen model learns nothing from folds, so its CV and MDL are "
    "both the plain loss on the labelled rows."
)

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
    dev: Sequence[Example] = ()
    """LM-BFF's extra labelled rows. If there are any, they rank the finalists."""

    def race(
        self,
        learner: str,
        candidates: Sequence[Candidate],
        schedule: Schedule,
        survivors: int,
        among: Sequence[int] | None = None,
        protected: Collection[int] = (),
    ) -> list[Ranked]:
        learn = LEARNERS[learner](self.model, self.task, self.seed)

        def losses(number: int, block: Block) -> list[float]:
            train, test = ([self.rows[n] for n in side] for side in (block.train, block.test))
            return self.losses(learn.log_probs(candidates[number], train, test), test)

        entrants = range(len(candidates)) if among is None else among
        standings = successive_halving(
            entrants,
            schedule,
            losses,
            self.trials,
            learner,
            survivors=survivors,
            protected=protected,
        )
        return [Ranked(s.candidate, s.loss, learner, s.rows_scored) for s in standings]

    def screen(
        self, pvps: Sequence[PVP], effort: SearchEffort, protected: Collection[int] = ()
    ) -> list[Ranked]:
        """Best first, on the frozen model. The `protected` are never dropped early."""
        ranker = replace(self, rows=self.screening_rows(effort))
        schedule = criteria.frozen(len(ranker.rows), max(_FIRST_LOOK, len(self.task.labels)))
        candidates = [Candidate(pvp) for pvp in pvps]
        return ranker.race("frozen", candidates, schedule, effort.screened, protected=protected)

    def screening_rows(self, effort: SearchEffort) -> list[Example]:
        return in_turns(self.rows)[: max(effort.screening_rows, len(self.task.labels))]

    def final(
        self, pvps: Sequence[PVP], screened: Sequence[Ranked], effort: SearchEffort, criterion: str
    ) -> list[Ranked]:
        """`screened` with its first few ranked again after fine-tuning."""
        finalists = [entry.candidate for entry in screened[: effort.finalists]]
        if len(finalists) < 2:
            warn(FROZEN_CAVEAT)
            return list(screened)
        plan = Training(updates=effort.fold_updates).plan(effort, len(self.rows))
        candidates = [Candidate(pvp, plan) for pvp in pvps]
        if self.dev:
            ranked = self._on_dev(candidates, finalists)
        else:
            labels = [row.label for row in self.rows]
            schedule = criteria.schedule(criterion, labels, effort.folds, len(self.task.labels))
            ranked = self.race("fine-tuned", candidates, schedule, survivors=2, among=finalists)
        return [*ranked, *screened[len(finalists) :]]

    def losses(self, log_probs: np.ndarray, rows: Sequence[Example]) -> list[float]:
        if self.task.open_vocabulary:
            # An answer that the vocabulary lacks must not look like an even guess between two.
            log_probs = np.nan_to_num(log_probs, nan=-np.log(len(self.model.tokenizer)))
        else:
            # One wildly confident mistake should not outweigh every other row.
            log_probs = np.maximum(log_probs, np.log(1e-6))
        return row_losses(log_probs, targets(rows, self.task)).tolist()

    def _on_dev(self, candidates: Sequence[Candidate], finalists: Sequence[int]) -> list[Ranked]:
        def shortfall(number: int) -> float:
            pvp, plan = candidates[number].pvp, candidates[number].plan
            assert plan is not None
            with restoring(self.model, plan):
                predictor = PromptPredictor(self.task, Prompted(self.model, pvp))
                return 1 - best_checkpoint(predictor, self.rows, self.dev, plan, self.seed).score

        losses = zip(finalists, self.trials.map("dev", finalists, shortfall), strict=True)
        ranked = [Ranked(number, loss, "dev set", len(self.dev)) for number, loss in losses]
        return sorted(ranked, key=lambda entry: entry.loss)
