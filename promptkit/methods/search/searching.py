"""What both searches do with their candidates: choose, save the winner, and say if it helped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log

from promptkit import files, process_group
from promptkit.errors import RAISE_THE_CAP, InputError, OutOfCalls
from promptkit.feedback import warn
from promptkit.json_types import JsonObject, JsonValue
from promptkit.methods.search import comparison
from promptkit.methods.search.contest import Contest, Rows, ScoreCache
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranked, Ranker
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.models import calls
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots, Tunable
from promptkit.models.options import Model
from promptkit.options import Default
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import LABELS_BEHIND, as_template, pvp_to_dict
from promptkit.prompts.winners import PVPS_FILE, WINNER, WINNER_KEYS
from promptkit.prompts.yaml_files import dump_yaml
from promptkit.runs import model_folder, trials
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor

DEMONSTRATIONS = "demonstrations"
"""The source of a candidate whose template quotes labelled rows."""
Candidates = list[tuple[PVP, str]]
"""Each PVP with where it came from. Those that the user gave come first."""
Proposer = Callable[[Ranker], Candidates]
"""Gives the candidates, looking at no labelled rows but the ranker's and any that are `shown`."""


def open_checked(
    options: Model, purpose: str, setup: Setup, pvps: Sequence[PVP], *, tunable: bool = False
) -> ScoresSlots:
    """Open the model, and check that it can tell each PVP's label words apart."""
    model = open_model(options, Tunable if tunable else ScoresSlots, purpose)
    assert isinstance(model, ScoresSlots)
    for pvp in pvps:
        ask(model, pvp).check(setup.rows)
    return model


def most_calls(
    setup: Setup, effort: SearchEffort, run: Run, count: int, per_fold: int = 0, writing: int = 0
) -> int:
    """The most requests needed to choose among `count` candidates, and to test the winner.

    With no test rows, the search is repeated on folds, each of which may add `per_fold` candidates.
    Every search also takes `writing` requests to propose its candidates.
    """
    draw = setup.corpus.draw(run.seeds[0])
    repeats = 0 if any(row.label is not None for row in draw.test) else comparison.FOLDS
    count += repeats * per_fold
    ranking = count * len(effort.judges(draw.labelled, setup.task))
    voting = min(count, effort.voters * (1 + repeats)) * len(draw.unlabelled[: effort.voting_rows])
    testing = min(count, effort.blended + 1) * len(draw.test)
    return len(run.seeds) * (ranking + voting + testing + (1 + repeats) * writing)


def can_calibrate(setup: Setup) -> bool:
    """Whether each label has fixed words, toward which a prompt can be biased."""
    task = setup.task
    return not (task.range or task.open_vocabulary or any(pvp.has_row_words for pvp in setup.pvps))


def refuse_unused_criterion(criterion: str, setup: Setup, effort: SearchEffort) -> None:
    calibrates = can_calibrate(setup) and not effort.published
    if not (isinstance(criterion, Default) or calibrates or effort.finalists > 1):
        raise InputError(
            "--criterion would have no effect: no candidate is calibrated or fine-tuned. Drop it, "
            "or add --finalists 2."
        )


def list_candidates(
    job: Job,
    setup: Setup,
    candidates: Candidates,
    ranking: Sequence[Ranked],
    used_rows: Rows,
    winner: JsonObject | None = None,
) -> list[JsonObject]:
    """The candidates, best first. They are also written to the file that `--pvps` reads.

    `used_rows` are the labelled rows that shaped the ranking. `winner` describes the saved model.
    """
    entries, templates = [], []
    for ranked in ranking:
        pvp, source = candidates[ranked.candidate]
        template = as_template(pvp, used_rows)
        figures = {"loss": ranked.loss, "ranked_by": ranked.ranked_by, "rows": ranked.rows}
        system = {"system": pvp.edited_system} if pvp.edited_system else {}
        entries.append({**pvp_to_dict(template or pvp), **system, **figures, "source": source})
        if template:
            templates.append(entries[-1])
        else:
            warn(f"{pvp!r} is not a template, so {PVPS_FILE} leaves it out.")
    content: JsonObject = {"pvps": templates}
    if winner:
        content = {"pvps": templates or [winner["pvp"]], WINNER: json.dumps(winner)}
    text = dump_yaml({LABELS_BEHIND: setup.written_labels_behind(used_rows), **content})
    process_group.current().lead(lambda: files.write_text(job.pvps_path, text))
    return entries


@dataclass(frozen=True)
class Searching:
    """One seed's search."""

    setup: Setup
    job: Job
    ranker: Ranker
    contest: Contest

    @classmethod
    def start(
        cls, setup: Setup, job: Job, model: ScoresSlots, effort: SearchEffort, criterion: str
    ) -> "Searching":
        draw, task = setup.draw(job.seed, dev=effort.published), setup.task
        ranker = Ranker(model, task, draw.labelled, job.trials, job.seed, draw.dev)
        calibrates, pool = can_calibrate(setup) and not effort.published, draw.unlabelled
        scores = ScoreCache(model, job.trials)
        contest = Contest(scores, task, effort, criterion, calibrates, pool[: effort.voting_rows])
        return cls(setup, job, ranker, contest)

    def result(self, propose: Proposer, shown: Rows = ()) -> Result:
        """Run the search. `shown` are labelled rows that shape candidates, and so rank none."""
        later = self.job.later_seeds
        # The calls that are left are shared evenly with the seeds still to run.
        with calls.reserving(max(calls.left() or 0, 0) * later // (later + 1)):
            rows = [row for row in self.ranker.rows if row not in shown]
            return self._result(propose, replace(self.ranker, rows=rows))

    def _result(self, propose: Proposer, ranker: Ranker) -> Result:
        setup, job, judges = self.setup, self.job, self.contest.judges(ranker.rows)
        test = setup.with_labels(setup.draw(job.seed).test)
        searching, reserve = self._within_the_cap(len(test or judges))
        contest = searching.contest
        with calls.reserving(reserve):
            candidates, ranking, predictors = searching._choose(propose, ranker)
            winner = predictors["winner"]
            advice = "It is not tuned: pass this run to train with --pvps."
            collapse.check(
                setup.task, job.trials, judges, partial(contest.log_probs, winner), advice
            )
        if len(ranking) < len(candidates):
            warn(
                f"The search stopped at --max-calls, and {len(candidates) - len(ranking)} of its "
                f"{len(candidates)} candidates were not measured. {RAISE_THE_CAP}"
            )
        on_dev = any(entry.ranked_by == "dev set" for entry in ranking)
        used_rows = [*self.ranker.rows, *(ranker.dev if on_dev else ())]
        setup = setup.having_used(used_rows, models=[ranker.model.name])
        extra = {LABELS_BEHIND: setup.written_labels_behind(used_rows)}
        save_predictor(winner, job.model_folder, setup.used, **extra)
        members = [member.prompted.pvp for member in winner.members]
        if any(source == DEMONSTRATIONS and pvp in members for pvp, source in candidates):
            warn(
                "The winner's template holds the text of some labelled rows, as demonstrations. "
                "Whoever gets the model can read them."
            )
        manifest = model_folder.read_manifest(job.model_folder)
        saved = {key: manifest[key] for key in WINNER_KEYS}
        entries = list_candidates(job, setup, candidates, ranking, used_rows, saved)

        def search(fold: int, rows: Rows) -> comparison.Predictors:
            inner = replace(ranker, rows=rows, trials=ranker.trials.within(f"fold-{fold}"))
            with calls.reserving(reserve):
                return searching._choose(propose, inner)[2]

        fields, estimate, compared = TestFields(), None, dict[str, JsonValue]()
        if test:
            fields, compared = comparison.on_test_rows(setup, job, contest, predictors, test)
        else:
            contest.scores.repeat_warnings(winner.prompted.pvp)
            if contest.calibrates and contest.effort.finalists < 2:
                estimate, compared = comparison.on_held_out_labels(contest, judges, search)
        total = sum(member.scale for member in winner.members)
        blend = [{**pvp_to_dict(m.prompted.pvp), "share": m.scale / total} for m in winner.members]
        details = {"pvps_file": str(job.pvps_path), "blend": blend, "comparison": [], **compared}
        chosen = entries[0] if entries else {**pvp_to_dict(winner.prompted.pvp), "source": "given"}
        result = Result(setup.used.count, chosen=chosen, candidates=entries, details=details)
        return replace(result, estimate=estimate, **fields)

    def _within_the_cap(self, row_count: int) -> tuple["Searching", int]:
        """This search, and how many calls to reserve for the comparison on `row_count` rows.

        At most half of the calls are reserved. If that is too few for a blend, there is none.
        """
        effort, left = self.contest.effort, calls.left()
        for blended in (effort.blended, 1):
            needed = (blended + 1) * row_count + calls.repeat_allowance(self.ranker.model.options)
            if left is None or 2 * needed <= left:
                break
            trials.note_gap()
        contest = replace(self.contest, effort=effort.with_amounts(blended=blended))
        return replace(self, contest=contest), min(needed, max(left or 0, 0) // 2)

    def _choose(
        self, propose: Proposer, ranker: Ranker
    ) -> tuple[Candidates, list[Ranked], comparison.Predictors]:
        contest, effort, rows = self.contest, self.contest.effort, ranker.rows
        candidates = propose(ranker)
        pvps = [pvp for pvp, _ in candidates]
        ranking = contest.voted(pvps, rows, contest.rank(pvps, rows))
        blended, has_given = effort.blended, candidates[0][1] == "given"
        if min(effort.finalists, len(ranking)) > 1:
            ranking, blended = ranker.rerank(pvps, ranking, effort, contest.criterion), 1
        elif not contest.calibrates:
            warn(FROZEN_CAVEAT)
        elif has_given and ranker.model.options.chat:
            ranking = _prefer_given(ranking, len(contest.judges(rows)), len(pvps[0].labels))
        if not (ranking or has_given):
            raise OutOfCalls("--max-calls allows too few calls to measure one prompt. Raise it.")
        predictors = {}
        if has_given:
            predictors["given"] = PromptPredictor(self.setup.task, ask(ranker.model, pvps[0]))
            if contest.calibrates:
                predictors["given, calibrated"] = contest.calibrated(pvps[0], rows)
        if has_given and ranker.model.options.chat and not (ranking and ranking[0].candidate):
            return candidates, ranking, {**predictors, "winner": contest.unblended(pvps[0], rows)}
        winner = contest.winner(pvps, rows, ranking[:blended])
        return candidates, ranking, {**predictors, "winner": winner}


def _prefer_given(ranking: Sequence[Ranked], rows: int, labels: int) -> list[Ranked]:
    """Put the given prompt first, unless a candidate beats both it and a uniform guess.

    The ranking is empty if the given prompt, candidate 0, was not measured on all the rows.
    """
    complete = [entry for entry in ranking if entry.rows == rows]
    if not (given := next((entry for entry in complete if entry.candidate == 0), None)):
        return []
    first = next((entry for entry in complete if entry.loss < min(given.loss, log(labels))), given)
    return [first, *(entry for entry in ranking if entry is not first)]
