"""Ranking, calibrating and blending PVPs on a frozen model, from a cache of their scores."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, count

import numpy as np

from promptkit.data.targets import answered, label_ids, predicted_mask, targets
from promptkit.errors import OutOfCalls
from promptkit.feedback import Tally, warn, warn_over_parts
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranked, raw_losses
from promptkit.models import calls
from promptkit.models.asking import normalised
from promptkit.models.backends import ask
from promptkit.models.capabilities import ScoresSlots, is_local
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection import blending
from promptkit.selection.blending import Calibration
from promptkit.training.prompting import PromptPredictor

Rows = Sequence[Example]
_MIN_SCREENING_ROWS = 8
"""The fewest rows that a candidate is scored on before it may be dropped."""


@dataclass
class ScoreCache:
    """Each PVP's label scores for each row, computed once."""

    model: ScoresSlots
    trials: Trials
    is_final: bool = False
    """Whether these scores are reported. If not, the cap on calls may leave some missing."""
    _scores: dict[tuple[Hashable, str], np.ndarray] = field(default_factory=dict)
    _warnings: dict[Hashable, list[tuple[int, list[str]]]] = field(default_factory=dict)
    """For each PVP, the row count and the warnings of each of its passes."""
    _stage_numbers: Iterator[int] = field(default_factory=count)

    def of(self, pvps: Sequence[PVP], rows: Rows) -> np.ndarray:
        """(PVPs, rows, labels), with NaN where a PVP skips a row or the calls ran out."""
        row_keys = list(map(_row_key, rows))
        unlabelled = {key: row.unlabelled() for key, row in zip(row_keys, rows, strict=True)}

        def missing_keys(pvps: Sequence[PVP]) -> list[str]:
            return [k for k in unlabelled if any((_key(p), k) not in self._scores for p in pvps)]

        by_pass: dict[Hashable, list[PVP]] = {}
        for pvp in pvps:
            if missing_keys([pvp]):
                by_pass.setdefault(self._pass_key(pvp), []).append(pvp)
        passes = [(group, missing_keys(group)) for group in by_pass.values()]

        def score(number: int) -> dict[str, np.ndarray]:
            group, keys = passes[number]
            try:
                with nullcontext() if self.is_final else calls.screening():
                    return {"scores": self._in_one_pass(group, [unlabelled[k] for k in keys])}
            except OutOfCalls:
                if self.is_final:
                    raise
                return {}

        # Only stages with work to do are numbered, since a resumed run may skip the others.
        trials = self.trials.within(f"scores-{next(self._stage_numbers)}") if passes else Trials()
        results = trials.with_warnings("candidates", range(len(passes)), score)
        for (group, keys), (result, warnings) in zip(passes, results, strict=True):
            for warning in warnings:
                # Counts of rows, for each of many candidates, would bury the warnings that matter.
                if self.is_final or not isinstance(warning, Tally):
                    warn(warning)
            for pvp, table in zip(group, result.get("scores", ()), strict=False):
                self._warnings.setdefault(_key(pvp), []).append((len(keys), warnings))
                self._scores.update(zip(((_key(pvp), k) for k in keys), table, strict=True))
        nan = np.full(len(pvps[0].labels), np.nan)
        return np.array([[self._scores.get((_key(p), k), nan) for k in row_keys] for p in pvps])

    def has(self, pvp: PVP, rows: Rows) -> bool:
        """Whether the PVP has been scored on all these rows."""
        return all((_key(pvp), _row_key(row)) in self._scores for row in rows)

    def repeat_warnings(self, pvp: PVP) -> None:
        """Give one PVP's warnings, with their counts added up over all the rows that it scored."""
        warn_over_parts(self._warnings.get(_key(pvp), []))

    def _pass_key(self, pvp: PVP) -> Hashable:
        """Equal for PVPs that one forward pass can score. A reply serves only one set of words."""
        if is_local(self.model) and not self.model.reads_replies:
            return _template_key(pvp), ask(self.model, pvp).rule
        return _key(pvp)

    def _in_one_pass(self, pvps: Sequence[PVP], rows: Rows) -> np.ndarray:
        """Score PVPs that differ only in their words, through one PVP that has all the words."""
        if len(pvps) == 1 or not is_local(self.model) or self.model.reads_replies:
            return ask(self.model, pvps[0]).scores(rows)[None]
        word_lists = [list(chain(*pvp.label_words.values())) for pvp in pvps]
        columns = {word: n for n, word in enumerate(dict.fromkeys(chain(*word_lists)))}
        union = ask(self.model, pvps[0].with_label_words({n: word for word, n in columns.items()}))
        scores = replace(union, set_rule=ask(self.model, pvps[0]).rule).scores(rows)
        return np.stack(
            [
                ask(self.model, pvp).verbalize(scores[:, [columns[word] for word in words]])
                for pvp, words in zip(pvps, word_lists, strict=True)
            ]
        )


def _row_key(row: Example) -> str:
    return repr(row.unlabelled().meta)


def _template_key(pvp: PVP) -> Hashable:
    """Equal for PVPs that differ only in their fixed label words."""
    can_share = type(pvp) is PVP and pvp.multi_token in ("mean", "sum") and not pvp.has_row_words
    can_share &= not pvp.edited_system
    return (pvp.template, pvp.multi_token, *pvp.when.items()) if can_share else _key(pvp)


def _key(pvp: PVP) -> Hashable:
    """Plain PVPs are compared by content. A subclass may hold anything, so it goes by identity."""
    content = repr(pvp), pvp.multi_token, pvp.edited_system, *pvp.when.items()
    return content if type(pvp) is PVP else pvp


@dataclass(frozen=True)
class Contest:
    """Ranks candidate PVPs on the labelled rows, and builds a predictor from the best."""

    scores: ScoreCache
    task: Task
    effort: SearchEffort
    criterion: str
    calibrates: bool
    """If false, candidates are ranked by raw loss, as in the papers, and none are blended."""
    pool: Rows = ()
    """Unlabelled rows, on which `voted` compares the leading candidates."""

    def judges(self, rows: Rows) -> list[Example]:
        return self.effort.judges(rows, self.task)

    def rank(self, pvps: Sequence[PVP], rows: Rows) -> list[Ranked]:
        """Best first. After screening on a few rows, only the leaders and the first PVP see all.

        A PVP that the cap on calls kept from being measured is left out.
        """
        rows = self.judges(rows)
        sample = rows[: max(_MIN_SCREENING_ROWS, 2 * len(self.task.labels), len(rows) // 4)]
        alive, screened = list(range(len(pvps))), []
        if len(set(map(_template_key, pvps))) > self.effort.screened and len(sample) < len(rows):
            screened = self._ranked(pvps, alive, sample)
            alive = sorted({0, *(entry.candidate for entry in screened[: self.effort.screened])})
        leaders = self._ranked(pvps, alive, rows)
        finished = {entry.candidate for entry in leaders}
        return leaders + [entry for entry in screened if entry.candidate not in finished]

    def voted(self, pvps: Sequence[PVP], rows: Rows, ranking: Sequence[Ranked]) -> list[Ranked]:
        """Reorder the leaders by their loss plus their disagreement with their blend on `pool`."""
        leaders = [r for r in ranking[: self.effort.voters] if r.rows == ranking[0].rows]
        if not (self.calibrates and self.pool and leaders[1:]):
            return list(ranking)
        voters, size = [pvps[entry.candidate] for entry in leaders], leaders[0].rows
        losses = np.array([entry.loss for entry in leaders])
        logits = self._calibration(voters, rows)[0].logits(self.scores.of(voters, self.pool))
        if not all(self.scores.has(pvp, self.pool) for pvp in voters):
            return list(ranking)
        totals = losses * size + blending.disagreements(logits, blending.shares(losses, size))
        return [leaders[n] for n in totals.argsort(kind="stable")] + list(ranking[len(leaders) :])

    def winner(self, pvps: Sequence[PVP], rows: Rows, leaders: Sequence[Ranked]) -> PromptPredictor:
        """The first of `leaders`, calibrated, and blended with any others that earn a weight."""
        system = pvps[leaders[0].candidate].edited_system  # A saved model has only one.
        leaders = [entry for entry in leaders if entry.rows == leaders[0].rows]
        leaders = [entry for entry in leaders if pvps[entry.candidate].edited_system == system]
        members = [pvps[entry.candidate] for entry in leaders]
        if not self.calibrates:
            return self._uncalibrated(members[0], rows)
        calibration, scores, labels = self._calibration(members, rows)
        shares = blending.shares(np.array([entry.loss for entry in leaders]), len(labels))
        weights = blending.member_weights(calibration.logits(scores), labels, shares)
        scales = (weights * calibration.scales).tolist()
        first, *partners = (
            replace(self._uncalibrated(pvp, rows), offsets=offsets.tolist(), scale=scale)
            for pvp, offsets, scale in zip(members, calibration.offsets, scales, strict=True)
            if scale
        )
        return replace(first, partners=partners)

    def calibrated(self, pvp: PVP, rows: Rows) -> PromptPredictor:
        return self.winner([pvp], rows, [Ranked(0, 0.0, "calibrated", len(rows))])

    def unblended(self, pvp: PVP, rows: Rows) -> PromptPredictor:
        """The PVP alone. It is calibrated only if that gets no fewer of the rows right."""
        plain, rows = self._uncalibrated(pvp, rows), self.judges(rows)
        if not (self.calibrates and self.scores.has(pvp, rows)):
            return plain
        gold = targets(rows, self.task)
        return max(
            (self.calibrated(pvp, rows), plain),
            key=lambda option: (
                predicted_mask(self.log_probs(option, rows), several=False) * gold
            ).sum(),
        )

    def log_probs(self, predictor: PromptPredictor, rows: Rows) -> np.ndarray:
        """The predictor's log-probabilities, through the cache."""
        return predictor.blend(self.scores.of([m.prompted.pvp for m in predictor.members], rows))

    def _uncalibrated(self, pvp: PVP, rows: Rows) -> PromptPredictor:
        return PromptPredictor(self.task, ask(self.scores.model, pvp), rows)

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
        # A PVP that answers no row goes last, whatever its loss.
        order = np.lexsort((losses, ~answered(scores).any(axis=1)))
        ranking = [Ranked(among[n], float(losses[n]), kind, len(rows)) for n in order]
        return [entry for entry in ranking if self.scores.has(pvps[entry.candidate], rows)]
