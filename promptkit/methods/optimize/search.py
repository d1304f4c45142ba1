"""The search: demonstrations and the answer's form, which cost no proposer, and then edits."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.splits import sample, shuffled
from promptkit.feedback import progress
from promptkit.methods.optimize.candidates import GIVEN, Candidate, Demonstration
from promptkit.methods.optimize.grading import Outcome, OverBudget
from promptkit.methods.optimize.race import Race
from promptkit.methods.shared.proposer import SHOWN_ROWS, Case, propose_edits
from promptkit.models.capabilities import Chats, ScoresReplies
from promptkit.prompts.chat import as_text
from promptkit.selection.paired import paired_gain

_FEW, _NEAREST = 4, 6
_SCREENED_SETS, _SCREENING_ROWS = 6, 4
_SHARE_KEPT_FOR_EDITS = 0.15
_FRUITLESS_ROUNDS = 4
"""The proposer is asked no more after so many rounds in a row with no new leader."""


@dataclass
class Search:
    race: Race
    proposer: Chats
    seed: int
    leaders: list[Candidate] = field(default_factory=lambda: [GIVEN])
    """Each candidate that has taken the lead, in turn."""

    @property
    def leader(self) -> Candidate:
        return self.leaders[-1]

    def run(self, rounds: int) -> tuple[Candidate, Candidate]:
        """The winner, and the best candidate that is a plain request. Either may be `GIVEN`."""
        grader = self.race.grader
        budget = grader.budget
        self.race.scores(GIVEN, self.race.blocks[0])
        grader.budget *= 1 - _SHARE_KEPT_FOR_EDITS
        with suppress(OverBudget):
            for challenger in progress(self._challengers(), "Demonstrations and forms"):
                if self.race.beats(challenger, self.leader):
                    self.leaders.append(challenger)
        grader.budget = budget
        with suppress(OverBudget):
            self._edit(rounds)
        # Edits were made to the last leader. Any earlier one that is plain can take them too.
        plain = next(leader for leader in reversed(self.leaders) if leader.is_plain)
        if not self._is_clearly_better(self.leader):
            return GIVEN, GIVEN
        plain = plain if self._is_clearly_better(plain) else GIVEN
        return self.leader, replace(plain, edits=self.leader.edits)

    def _is_clearly_better(self, candidate: Candidate) -> bool:
        """The best of many is usually a little ahead by luck, which is no reason to change."""
        race = self.race
        asked = race.outcomes[candidate].keys() & race.outcomes[GIVEN].keys()
        rows = [row for row in race.fair_rows(candidate) if row in asked]
        gain = paired_gain(race.merits(candidate, rows), race.merits(GIVEN, rows))
        is_ahead = race.scores(candidate, rows).sum() > race.scores(GIVEN, rows).sum()
        return bool(is_ahead) and gain["low"] > 0

    def _challengers(self) -> Iterator[Candidate]:
        """Each changes one thing about whoever leads by then.

        All the rows come first: they are what a user would try, and a few races are too noisy to
        find them again once a weaker prompt leads.
        """
        space = self.race.space
        if space.solved:
            yield Candidate(space.covering())
        if space.schema and not space.given.response_format:
            yield replace(self.leader, form="schema")
        if space.copied_fields[0]:
            yield replace(self.leader, form="spans")
        if space.solved:
            yield replace(self.leader, demonstrations=self._few_demonstrations())
            yield replace(self.leader, demonstrations=(), nearest=_NEAREST)
        if not space.given.response_format:
            yield Candidate(form="reasoning")
        # Bare answers lose where they stop a model from reasoning, and its right replies do not.
        if not (self.leader.demonstrations or self.leader.nearest):
            yield replace(self.leader, demonstrations=self._right_replies())
        yield replace(self.leader, demonstrations=self.leader.demonstrations[::-1])

    def _few_demonstrations(self) -> tuple[Demonstration, ...]:
        """Rows that cover the answers or, where likelihoods are to be had, the best of some sets.

        A likelihood takes one pass, and ranks as well on 4 rows as the metric does on 32.
        """
        space, model = self.race.space, self.race.grader.model
        covering, rows = space.covering(_FEW), space.solved[-_SCREENING_ROWS:]
        others = [shown for shown in space.covering() if shown.row not in rows]
        if not isinstance(model, ScoresReplies) or len(others) <= _FEW:
            return covering

        def log_likelihood(demonstrations: tuple[Demonstration, ...]) -> float:
            prompter = space.prompter(Candidate(demonstrations), hidden=rows)
            requests = [prompter.request(space.rows[row].inputs) for row in rows]
            return model.log_likelihood(requests, [as_text(space.rows[r].answer) for r in rows])

        draws = (shuffled(others, self.seed, f"set {n}")[:_FEW] for n in range(_SCREENED_SETS))
        return max([covering, *map(tuple, draws)], key=log_likelihood)

    def _right_replies(self) -> tuple[Demonstration, ...]:
        """The leader's best replies, for demonstrations that the labelled rows cannot give."""
        outcomes = self.race.outcomes[self.leader]
        right = [Demonstration(n, o.reply.text) for n, o in outcomes.items() if o.score == 1]
        return tuple(sample(right, _FEW, self.seed, "right replies"))

    def _edit(self, rounds: int) -> None:
        """Have the leader edited and, after a fruitless round, a rival that wins on other rows."""
        generator, rivals, fruitless = random.Random(self.seed), [self.leader], 0
        for _ in progress(range(rounds), "Rounds of edits"):
            parent = self._rival(rivals, generator) if fruitless % 2 else self.leader
            fruitless += 1
            if child := self._child(parent, generator, fresh_rows=fruitless > 1):
                # A rival's edits may mend other rows than the leader's, so both are tried as one.
                edits = tuple(dict.fromkeys(self.leader.edits + child.edits))
                shaped_by = child.shaped_by | self.leader.shaped_by
                merged = replace(child, edits=edits, shaped_by=shaped_by)
                for challenger in dict.fromkeys([merged, child]):
                    rivals.append(challenger)
                    if self.race.beats(challenger, self.leader, patience=self.race.row_count):
                        self.leaders.append(challenger)
                        fruitless = 0
                        break
            if fruitless >= _FRUITLESS_ROUNDS:
                return

    def _rival(self, rivals: list[Candidate], generator: random.Random) -> Candidate:
        """One drawn in proportion to the fair rows on which it is best and beats the leader."""
        outcomes, best_on_a_row = self.race.outcomes, []
        for row in self.race.fair_rows(self.leader):
            asked = [r for r in rivals if row in outcomes.get(r, ()) and row not in r.shaped_by]
            best = max([self.leader, *asked], key=lambda rival: outcomes[rival][row].score)
            best_on_a_row += [best] * (best != self.leader)
        return generator.choice(best_on_a_row or [self.leader])

    def _child(
        self, parent: Candidate, generator: random.Random, fresh_rows: bool
    ) -> Candidate | None:
        """The parent with the proposer's edits, unless they fail even the rows that it read."""
        race, space = self.race, self.race.space
        race.scores(parent, range(race.row_count))
        outcomes = race.outcomes[parent]
        wrong = [row for row, outcome in outcomes.items() if outcome.score < 1]
        generator.shuffle(wrong)
        if not fresh_rows:  # Rows that were read before are lost as judges already.
            wrong.sort(key=lambda row: row not in parent.shaped_by)
        # Rows with the same feedback teach the same thing.
        by_lesson = {outcomes[row].feedback or str(row): row for row in reversed(wrong)}
        shown = sorted(by_lesson.values(), key=wrong.index)[:SHOWN_ROWS]
        if not shown:
            return None
        race.grader.spend(1)
        mistakes = [_as_case(space.rows[row], outcomes[row]) for row in shown]
        texts = space.instructions(replace(parent, form="as given"))
        edits = (*parent.edits, *propose_edits(self.proposer, texts, mistakes))
        child = replace(parent, edits=edits, shaped_by=parent.shaped_by.union(shown))
        if space.instructions(child) == space.instructions(parent):
            return None
        return child if np.any(race.scores(child, shown) > race.scores(parent, shown)) else None


def _as_case(row: AnswerRow, outcome: Outcome) -> Case:
    return Case(row.text, as_text(row.answer), outcome.reply.text, outcome.feedback)
