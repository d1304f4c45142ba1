"""Choosing among PVPs on a frozen model, from a table of their scores that only grows."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import torch

from promptkit.data.targets import answered, decided, label_ids, targets
from promptkit.errors import OutOfCalls
from promptkit.feedback import Tally, warn, warn_over_parts
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranked, raw_losses
from promptkit.models.asking import normalised
from promptkit.models.backends import ask
from promptkit.models.capabilities import Tunable
from promptkit.models.served import calls
from promptkit.models.weights import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection import blending
from promptkit.selection.blending import Calibration
from promptkit.training.prompting import PromptPredictor

Rows = Sequence[Example]
_FIRST_LOOK = 8
"""The fewest rows that a candidate is scored on before it may be dropped."""


@dataclass
class Scores:
    """Each PVP's label scores for each row, computed once."""

    model: Any
    trials: Trials
    is_final: bool = False
    """Whether these scores are reported. If not, the cap on calls may leave some unknown."""
    _known: dict[tuple[Any, str], np.ndarray] = field(default_factory=dict)
    _said: dict[Any, list[tuple[int, list[str]]]] = field(default_factory=dict)
    """For each PVP, the row count and the warnings of each of its passes."""
    _calls: Any = field(default_factory=count)

    def of(self, pvps: Sequence[PVP], rows: Rows) -> np.ndarray:
        """(PVPs, rows, labels), with NaN where a PVP skips a row or the calls ran out."""
        blind = {_name(row): row.unlabelled() for row in rows}
        # Where a reply decides, other words are a question of their own.
        local = isinstance(self.model, Tunable) and not getattr(self.model, "reads_replies", False)
        passes: dict[Any, list[PVP]] = {}
        for pvp in pvps:
            if any((_key(pvp), name) not in self._known for name in blind):
                shared = (_pass_key(pvp), Prompted(self.model, pvp).rule) if local else _key(pvp)
                passes.setdefault(shared, []).append(pvp)
        groups = list(passes.values())
        missing = [
            [name for name in blind if any((_key(pvp), name) not in self._known for pvp in group)]
            for group in groups
        ]

        def score(number: int) -> dict[str, np.ndarray]:
            group, own = groups[number], [blind[name] for name in missing[number]]
            try:
                with nullcontext() if self.is_final else calls.screening():
                    return {"scores": self._together(group, own)}
            except OutOfCalls:
                if self.is_final:
                    raise
                return {}

        # Only calls with work to do are numbered, since a resumed run may skip the others.
        trials = self.trials.within(f"scores-{next(self._calls)}") if groups else Trials()
        found = trials.with_warnings("candidates", range(len(groups)), score)
        for group, names, (result, said) in zip(groups, missing, found, strict=True):
            # Counts of rows, for each of many candidates, would bury the warnings that matter.
            for sentence in (own for own in said if self.is_final or not isinstance(own, Tally)):
                warn(sentence)
            for pvp, table in zip(group, result.get("scores", ()), strict=False):
                self._said.setdefault(_key(pvp), []).append((len(names), said))
                self._known.update(zip(((_key(pvp), n) for n in names), table, strict=True))
        names, unknown = list(map(_name, rows)), np.full(len(pvps[0].labels), np.nan)
        return np.array([[self._known.get((_key(p), n), unknown) for n in names] for p in pvps])

    def has(self, pvp: PVP, rows: Rows) -> bool:
        """Whether the PVP has been measured on all these rows."""
        return all((_key(pvp), _name(row)) in self._known for row in rows)

    def warn_of(self, pvp: PVP) -> None:
        """Give one PVP's counts of rows, over all that it has scored."""
        warn_over_parts(self._said.get(_key(pvp), []))

    def _together(self, pvps: Sequence[PVP], rows: Rows) -> np.ndarray:
        """PVPs that differ only in their words are read from one pass."""
        if len(pvps) == 1:
            return ask(self.model, pvps[0]).scores(rows)[None]
        each = [[word for own in pvp.label_words.values() for word in own] for pvp in pvps]
        columns = {word: n for n, word in enumerate(dict.fromkeys(sum(each, [])))}
        union = pvps[0].with_label_words({n: word for word, n in columns.items()})
        rule = Prompted(self.model, pvps[0]).rule
        found = torch.as_tensor(Prompted(self.model, union, rule).scores(rows))
        return np.stack(
            [
                ask(self.model, pvp).verbalize(found[:, [columns[word] for word in words]])
                for pvp, words in zip(pvps, each, strict=True)
            ]
        )


def _name(row: Example) -> str:
    return repr(row.unlabelled().meta)


def _pass_key(pvp: PVP) -> Any:
    shares = type(pvp) is PVP and pvp.multi_token in ("mean", "sum") and not pvp.has_row_words
    return (pvp.template, pvp.multi_token, *pvp.when.items()) if shares else _key(pvp)


def _key(pvp: PVP) -> Any:
    """Plain PVPs are told apart by what they say. A subclass may hold anything."""
    return (repr(pvp), pvp.multi_token, *pvp.when.items()) if type(pvp) is PVP else pvp


@dataclass(frozen=True)
class Contest:
    scores: Scores
    task: Task
    effort: SearchEffort
    criterion: str
    calibrates: bool
    """Off, candidates go by their raw loss, as in the papers, and the winner stands alone."""
    pool: Rows = ()
    """Unlabelled rows, which vote among the leaders."""

    def judges(self, rows: Rows) -> list[Example]:
        return self.effort.judges(rows, self.task)

    def rank(self, pvps: Sequence[PVP], rows: Rows) -> list[Ranked]:
        """Best first. After a first look only the leaders, and the first PVP, see every row.

        A PVP that the cap on calls kept from being measured is left out.
        """
        rows = self.judges(rows)
        first = rows[: max(_FIRST_LOOK, 2 * len(self.task.labels), len(rows) // 4)]
        alive, looked = list(range(len(pvps))), []
        if len(set(map(_pass_key, pvps))) > self.effort.screened and len(first) < len(rows):
            looked = self._ranked(pvps, alive, first)
            alive = sorted({0, *(entry.candidate for entry in looked[: self.effort.screened])})
        leaders = self._ranked(pvps, alive, rows)
        finished = {entry.candidate for entry in leaders}
        return leaders + [entry for entry in looked if entry.candidate not in finished]

    def voted(self, pvps: Sequence[PVP], rows: Rows, ranking: Sequence[Ranked]) -> list[Ranked]:
        """With the leaders in the order in which they best stand for their whole blend."""
        leaders = [own for own in ranking[: self.effort.voters] if own.rows == ranking[0].rows]
        if not (self.calibrates and self.pool and leaders[1:]):
            return list(ranking)
        own, seen = [pvps[entry.candidate] for entry in leaders], leaders[0].rows
        losses = np.array([entry.loss for entry in leaders])
        logits = self._calibration(own, rows)[0].logits(self.scores.of(own, self.pool))
        if not all(self.scores.has(pvp, self.pool) for pvp in own):
            return list(ranking)
        totals = losses * seen + blending.disagreements(logits, blending.shares(losses, seen))
        return [leaders[n] for n in totals.argsort(kind="stable")] + list(ranking[len(leaders) :])

    def winner(self, pvps: Sequence[PVP], rows: Rows, leaders: Sequence[Ranked]) -> PromptPredictor:
        """The first of `leaders`, calibrated, in a blend with the others that deserve a share."""
        leaders = [own for own in leaders if own.rows == leaders[0].rows]
        own = [pvps[entry.candidate] for entry in leaders]
        if not self.calibrates:
            return PromptPredictor(self.task, ask(self.scores.model, own[0]), rows)
        calibration, scores, labels = self._calibration(own, rows)
        shares = blending.shares(np.array([entry.loss for entry in leaders]), len(labels))
        weights = blending.member_weights(calibration.logits(scores), labels, shares)
        first, *partners = (
            PromptPredictor(
                self.task, ask(self.scores.model, pvp), rows, offsets=offsets.tolist(), scale=scale
            )
            for pvp, offsets, scale in zip(
                own, calibration.offsets, (weights * calibration.scales).tolist(), strict=True
            )
            if scale
        )
        return replace(first, partners=partners)

    def calibrated(self, pvp: PVP, rows: Rows) -> PromptPredictor:
        return self.winner([pvp], rows, [Ranked(0, 0.0, "calibrated", len(rows))])

    def unchanged(self, pvp: PVP, rows: Rows) -> PromptPredictor:
        """The PVP alone. It is calibrated only if that gets no fewer of the rows right."""
        plain, rows = (
            PromptPredictor(self.task, ask(self.scores.model, pvp), rows),
            self.judges(rows),
        )
        if not (self.calibrates and self.scores.has(pvp, rows)):
            return plain
        wanted = targets(rows, self.task)
        return max(
            (self.calibrated(pvp, rows), plain),
            key=lambda one: (decided(self.log_probs(one, rows), several=False) * wanted).sum(),
        )

    def log_probs(self, predictor: PromptPredictor, rows: Rows) -> np.ndarray:
        """What the predictor answers, read from the table."""
        return predictor.blended(self.scores.of([m.prompted.pvp for m in predictor.members], rows))

    def _calibration(
        self, pvps: Sequence[PVP], rows: Rows
    ) -> tuple[Calibration, np.ndarray, np.ndarray]:
        rows = self.judges(rows)
        scores, labels = self.scores.of(pvps, rows), label_ids(rows, self.task)
        return Calibration.fit(scores, labels), scores, labels

    def _ranked(self, pvps: Sequence[PVP], among: Sequence[int], rows: Rows) -> list[Ranked]:
        scores = self.scores.of([pvps[n] for n in among], rows)
        if self.calibrates:
            losses = blending.losses(scores, label_ids(rows, self.task), self.criterion)
        else:
            losses = raw_losses(normalised(scores), rows, self.task).mean(axis=1)
        kind = "calibrated" if self.calibrates else "frozen"
        found = [Ranked(n, float(x), kind, len(rows)) for n, x in zip(among, losses, strict=True)]
        silent = {n: not answered(table).any() for n, table in zip(among, scores, strict=True)}
        measured = [entry for entry in found if self.scores.has(pvps[entry.candidate], rows)]
        return sorted(measured, key=lambda entry: (silent[entry.candidate], entry.loss))
