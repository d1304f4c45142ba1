"""Racing a challenger against the leader, on the same labelled rows, a block at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from promptkit.data.answer_metrics import token_f1
from promptkit.feedback import note
from promptkit.json_types import JsonObject
from promptkit.methods.optimize.candidates import Candidate, Space
from promptkit.methods.optimize.grading import Grader, Outcome
from promptkit.methods.optimize.metrics import BuiltIn

_BLOCK_ROWS, _LEAST_BLOCKS = 8, 4
_OVERLAP_WEIGHT, _TIE = 0.25, 1e-9


@dataclass
class Race:
    """While a block is asked, none of its rows is a demonstration.

    Hiding whole blocks, and not single rows, lets a block's requests share their cached start.
    """

    space: Space
    grader: Grader
    row_count: int
    """The first so many of the space's rows judge."""
    outcomes: dict[Candidate, dict[int, Outcome]] = field(default_factory=dict)
    """Each candidate's rows so far."""

    @property
    def blocks(self) -> list[range]:
        size = min(_BLOCK_ROWS, -(-len(self.space.rows) // _LEAST_BLOCKS))
        return [range(self.row_count)[n : n + size] for n in range(0, self.row_count, size)]

    def scores(self, candidate: Candidate, rows: Collection[int]) -> np.ndarray:
        known = self.outcomes.setdefault(candidate, {})
        for block in self.blocks:
            if new := [row for row in block if row in rows and row not in known]:
                prompter = self.space.prompter(candidate, hidden=block)
                outcomes = self.grader.outcomes(prompter, [self.space.rows[row] for row in new])
                known.update(zip(new, outcomes, strict=True))
        return np.array([known[row].score for row in rows])

    def merits(self, candidate: Candidate, rows: Sequence[int]) -> np.ndarray:
        """The scores that choose. A weak model is seldom exact, so there near misses count too."""
        scores, outcomes = self.scores(candidate, rows), self.outcomes[candidate]
        if self.grader.metric != BuiltIn("exact"):
            return scores
        overlaps = [token_f1(self.space.rows[n].answer, outcomes[n].answer).score for n in rows]
        return (1 - _OVERLAP_WEIGHT) * scores + _OVERLAP_WEIGHT * np.array(overlaps)

    def fair_rows(self, *candidates: Candidate) -> list[int]:
        """The rows that shaped none of these candidates."""
        return [n for n in range(self.row_count) if not any(n in c.shaped_by for c in candidates)]

    def beats(self, challenger: Candidate, leader: Candidate, patience: int = 16) -> bool:
        """Whether the challenger scores more. It is dropped as soon as it is clearly behind.

        It is also dropped if it is not ahead after `patience` rows. Fewer demonstrations win a tie.
        """
        if challenger == leader or not self._is_accepted(challenger):
            return False
        is_cheaper = 0 < len(challenger.demonstrations) < len(leader.demonstrations)
        is_ahead, least_lead = False, -_TIE if is_cheaper else _TIE
        for rows in self._growing(self.fair_rows(challenger, leader)):
            gains = self.merits(challenger, rows) - self.merits(leader, rows)
            is_ahead = gains.sum() > least_lead
            is_behind = gains.mean() + gains.std() / np.sqrt(len(rows)) < -_TIE
            if (is_behind and len(rows) >= _BLOCK_ROWS) or (len(rows) >= patience and not is_ahead):
                return False
        return is_ahead

    def standings(self) -> list[JsonObject]:
        """Each candidate that was asked a block of fair rows or more, with its mean on those."""
        return [
            {**candidate.description(), "rows": len(scores), "score": fmean(scores)}
            for candidate in self.outcomes
            if len(scores := self.fair_scores(candidate)) >= len(self.blocks[0])
        ]

    def fair_scores(self, candidate: Candidate) -> list[float]:
        """Its scores on the fair rows that it has been asked."""
        outcomes = self.outcomes[candidate]
        return [outcomes[row].score for row in self.fair_rows(candidate) if row in outcomes]

    def _growing(self, rows: list[int]) -> Iterator[list[int]]:
        for block in self.blocks:
            if rows_so_far := [row for row in rows if row < block.stop]:
                yield rows_so_far

    def _is_accepted(self, candidate: Candidate) -> bool:
        """One row shows whether the server takes this schema, and a prompt of this length."""
        for row in (rows := self.fair_rows(candidate)[:2]):
            self.scores(candidate, [row])
            if not (fault := self.outcomes[candidate][row].reply.fault):
                return True
        if rows:
            note(f"A candidate was left out, since {fault}.")
        del self.outcomes[candidate]
        return False
