"""What both searches do with their candidates: choose, save the winner, and say if it helped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any

from promptkit import files, process_group
from promptkit.errors import OutOfCalls
from promptkit.feedback import warn
from promptkit.methods.search import verdict
from promptkit.methods.search.contest import Contest, Rows, Scores
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranked, Ranker
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import ask, open_model
from promptkit.models.options import Model
from promptkit.models.served import calls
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


def open_checked(options: Model, need: Any, purpose: str, setup: Setup, pvps: Sequence[PVP]) -> Any:
    """The model, once it is known to tell the PVPs' label words apart."""
    model = open_model(options, need, purpose)
    for pvp in pvps:
        ask(model, pvp).check(setup.rows)
    return model


def most_calls(
    setup: Setup, effort: SearchEffort, run: Run, candidates: int, anew: int = 0, writing: int = 0
) -> int:
    """The most requests needed to choose among so many candidates, and to judge the winner.

    Each repeat of the search for an estimate may propose `anew` others, in `writing` requests.
    """
    draw = setup.corpus.draw(run.seeds[0])
    repeats = 0 if any(row.label is not None for row in draw.test) else verdict.FOLDS
    candidates += repeats * anew
    judging = candidates * len(effort.judges(draw.labelled, setup.task))
    voters = min(candidates, effort.voters * (1 + repeats))
    voting = voters * len(draw.unlabelled[: effort.voting_rows])
    testing = min(candidates, effort.blended + 1) * len(draw.test)
    return len(run.seeds) * (judging + voting + testing + (1 + repeats) * writing)


def can_calibrate(setup: Setup) -> bool:
    """Whether each label has fixed words, toward which a prompt can be biased."""
    task = setup.task
    return not (task.range or task.open_vocabulary or any(pvp.has_row_words for pvp in setup.pvps))


def listing(
    job: Job,
    setup: Setup,
    candidates: Candidates,
    ranking: Sequence[Ranked],
    spent: Rows,
    winner: dict[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """The candidates, best first. They are also written to the file that `--pvps` reads.

    `spent` are all the labelled rows that shaped the ranking, and `winner` is the saved model.
    """
    listed, portable = [], []
    for entry in ranking:
        pvp, source = candidates[entry.candidate]
        plain = as_template(pvp, spent)
        facts = {"loss": entry.loss, "ranked_by": entry.ranked_by, "rows": entry.rows}
        listed.append({**pvp_to_dict(plain or pvp), **facts, "source": source})
        if plain:
            portable.append(listed[-1])
        else:
            warn(f"{pvp!r} is not a template, so {PVPS_FILE} leaves it out.")
    content = (
        {"pvps": portable or [winner["pvp"]], WINNER: json.dumps(winner)}
        if winner
        else {"pvps": portable}
    )
    text = dump_yaml({LABELS_BEHIND: setup.written_labels_behind(spent), **content})
    process_group.current().lead(lambda: files.write_text(job.pvps_path, text))
    return listed


@dataclass(frozen=True)
class Searching:
    """One seed's search."""

    setup: Setup
    job: Job
    ranker: Ranker
    contest: Contest

    @classmethod
    def start(
        cls, setup: Setup, job: Job, model: Any, effort: SearchEffort, criterion: str
    ) -> "Searching":
        draw, task = setup.draw(job.seed, dev=effort.published), setup.task
        ranker = Ranker(model, task, draw.labelled, job.trials, job.seed, draw.dev)
        calibrates, pool = can_calibrate(setup) and not effort.published, draw.unlabelled
        scores = Scores(model, job.trials)
        contest = Contest(scores, task, effort, criterion, calibrates, pool[: effort.voting_rows])
        return cls(setup, job, ranker, contest)

    def result(self, propose: Proposer, shown: Rows = ()) -> Result:
        """`shown` are labelled rows that shape the candidates, and so do not judge them."""
        later = self.job.later_seeds
        with calls.reserving(max(calls.left() or 0, 0) * later // (later + 1)):
            rows = [row for row in self.ranker.rows if row not in shown]
            return self._result(propose, replace(self.ranker, rows=rows))

    def _result(self, propose: Proposer, ranker: Ranker) -> Result:
        setup, job, judges = self.setup, self.job, self.contest.judges(ranker.rows)
        test = setup.with_labels(setup.draw(job.seed).test)
        searching, reserve = self._within_the_cap(len(test or judges))
        contest = searching.contest
        with calls.reserving(reserve):
            candidates, ranking, rivals = searching._choose(propose, ranker)
            winner = rivals["winner"]
            advice = "It is not tuned: pass this run to train with --pvps."
            collapse.check(
                setup.task, job.trials, judges, partial(contest.log_probs, winner), advice
            )
        if len(ranking) < len(candidates):
            warn(
                f"The search stopped at --max-calls, and {len(candidates) - len(ranking)} of its "
                f"{len(candidates)} candidates were not measured. Run it again with a higher cap, "
                "which pays only for the new calls."
            )
        on_dev = any(entry.ranked_by == "dev set" for entry in ranking)
        spent = [*self.ranker.rows, *(ranker.dev if on_dev else ())]
        setup = setup.having_used(spent, models=[ranker.model.name])
        behind = {LABELS_BEHIND: setup.written_labels_behind(spent)}
        save_predictor(winner, job.model_folder, setup.used, **behind)
        members = [member.prompted.pvp for member in winner.members]
        if any(source == DEMONSTRATIONS and pvp in members for pvp, source in candidates):
            warn(
                "The winner's template holds the text of some labelled rows, as demonstrations. "
                "Whoever gets the model can read them."
            )
        saved = model_folder.read_manifest(job.model_folder)
        listed = listing(job, setup, candidates, ranking, spent, {k: saved[k] for k in WINNER_KEYS})

        def search(fold: int, rows: Rows) -> verdict.Rivals:
            inner = replace(ranker, rows=rows, trials=ranker.trials.within(f"fold-{fold}"))
            with calls.reserving(reserve):
                return searching._choose(propose, inner)[2]

        found = verdict.on_test_rows(setup, job, contest, rivals, test) if test else {}
        if not test:
            contest.scores.warn_of(winner.prompted.pvp)
            if contest.calibrates and contest.effort.finalists < 2:
                found = verdict.on_held_out_labels(contest, judges, search)
        total = sum(member.scale for member in winner.members)
        blend = [{**pvp_to_dict(m.prompted.pvp), "share": m.scale / total} for m in winner.members]
        details = {"pvps_file": str(job.pvps_path), "blend": blend}
        details["comparison"] = found.pop("comparison", [])
        chosen = listed[0] if listed else {**pvp_to_dict(winner.prompted.pvp), "source": "given"}
        return Result(setup.used.count, chosen=chosen, candidates=listed, details=details, **found)

    def _within_the_cap(self, rows: int) -> tuple["Searching", int]:
        """The search, and the calls to keep for a verdict on so many rows: half of them at most.

        If those are too few for a blend beside the given prompt, the winner stands alone.
        """
        effort, left = self.contest.effort, calls.left()
        for blended in (effort.blended, 1):
            needed = (blended + 1) * rows + calls.spare(self.ranker.model.options)
            if left is None or 2 * needed <= left:
                break
            trials.note_gap()
        contest = replace(self.contest, effort=effort.but(blended=blended))
        return replace(self, contest=contest), min(needed, max(left or 0, 0) // 2)

    def _choose(
        self, propose: Proposer, ranker: Ranker
    ) -> tuple[Candidates, list[Ranked], verdict.Rivals]:
        contest, effort, rows = self.contest, self.contest.effort, ranker.rows
        candidates = propose(ranker)
        pvps = [pvp for pvp, _ in candidates]
        ranking = contest.voted(pvps, rows, contest.rank(pvps, rows))
        blended, has_given = effort.blended, candidates[0][1] == "given"
        if min(effort.finalists, len(ranking)) > 1:
            ranking, blended = ranker.final(pvps, ranking, effort, contest.criterion), 1
        elif not contest.calibrates:
            warn(FROZEN_CAVEAT)
        elif has_given and ranker.model.options.chat:
            ranking = _led_by_a_better(ranking, len(contest.judges(rows)), len(pvps[0].labels))
        if not (ranking or has_given):
            raise OutOfCalls("--max-calls allows too few calls to measure one prompt. Raise it.")
        rivals = {}
        if has_given:
            rivals["given"] = PromptPredictor(self.setup.task, ask(ranker.model, pvps[0]))
            if contest.calibrates:
                rivals["given, calibrated"] = contest.calibrated(pvps[0], rows)
        if has_given and ranker.model.options.chat and not (ranking and ranking[0].candidate):
            return candidates, ranking, {**rivals, "winner": contest.unchanged(pvps[0], rows)}
        winner = contest.winner(pvps, rows, ranking[:blended])
        return candidates, ranking, {**rivals, "winner": winner}


def _led_by_a_better(ranking: Sequence[Ranked], rows: int, labels: int) -> list[Ranked]:
    """On top, the first that beats both the given prompt and a uniform guess, or else the given.

    If the given prompt, number 0, was not measured on all the rows, there is nothing to rank by.
    """
    given = next((one for one in ranking if one.candidate == 0 and one.rows == rows), None)
    if not given:
        return []
    bar = min(given.loss, log(labels))
    first = next((one for one in ranking if one.rows == rows and one.loss < bar), given)
    return [first, *(one for one in ranking if one is not first)]
