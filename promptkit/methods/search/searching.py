"""What both searches do with their candidates: choose, save the winner, and say if it helped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from promptkit import files, process_group
from promptkit.data.splits import sample
from promptkit.data.targets import label_ids
from promptkit.errors import OutOfCalls
from promptkit.feedback import collect_warnings, warn
from promptkit.methods.search.contest import Contest, Rows, Scores
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import FROZEN_CAVEAT, Ranked, Ranker
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import as_saved, ask, open_model
from promptkit.models.options import Model
from promptkit.prompts.pvp import PVP
from promptkit.prompts.sources import PVPS_FILE
from promptkit.prompts.storage import LABELS_BEHIND, as_template, pvp_to_dict
from promptkit.prompts.yaml_files import dump_yaml
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials
from promptkit.selection.estimate import estimate
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor

Candidates = list[tuple[PVP, str]]
"""Each PVP with where it came from. Those that the user gave come first."""
Proposer = Callable[[Ranker], Candidates]
"""Gives the candidates, looking at no labelled rows but the ranker's."""

_OUTER_FOLDS, _COMPARED_ROWS = 4, 200


def open_checked(options: Model, need: Any, purpose: str, setup: Setup, pvps: Sequence[PVP]) -> Any:
    """The model, once it is known to tell the PVPs' label words apart."""
    model = open_model(options, need, purpose)
    for pvp in pvps:
        ask(model, pvp).check(setup.rows)
    return model


def most_calls(setup: Setup, effort: SearchEffort, run: Run, candidates: int) -> int:
    """The most requests needed to choose among so many candidates, and to judge the winner."""
    draw = setup.corpus.draw(run.seeds[0])
    judging = len(effort.judges(draw.labelled, setup.task))
    voters = min(candidates, effort.voters * (1 if draw.test else 1 + _OUTER_FOLDS))
    voting = voters * len(draw.unlabelled[: effort.voting_rows])
    testing = min(candidates, effort.blended + 1) * len(draw.test)
    return len(run.seeds) * (candidates * judging + voting + testing)


def can_calibrate(setup: Setup) -> bool:
    """Whether each label has fixed words, toward which a prompt can be biased."""
    task = setup.task
    return not (task.range or task.open_vocabulary or any(pvp.has_row_words for pvp in setup.pvps))


def listing(
    job: Job, setup: Setup, candidates: Candidates, ranking: Sequence[Ranked], spent: Rows
) -> list[dict[str, Any]]:
    """The candidates, best first. They are also written to the file that `--pvps` reads.

    `spent` are all the labelled rows that shaped the ranking.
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
    text = dump_yaml({LABELS_BEHIND: setup.written_labels_behind(spent), "pvps": portable})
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
        """`shown` are labelled rows that shaped the candidates, and so do not judge them."""
        setup, contest = self.setup, self.contest
        ranker = replace(self.ranker, rows=[row for row in self.ranker.rows if row not in shown])
        candidates, ranking, winner = self._choose(propose, ranker)
        spent = [*self.ranker.rows, *(ranker.dev if ranking[0].ranked_by == "dev set" else ())]
        listed = listing(self.job, setup, candidates, ranking, spent)
        used, behind = setup.labels_used(spent), {LABELS_BEHIND: setup.written_labels_behind(spent)}
        save_predictor(winner, self.job.model_folder, labels_used=used, **behind)
        advice = "It is not tuned: pass this run to train with --pvps."
        judges, answers = contest.judges(ranker.rows), partial(contest.log_probs, winner)
        collapse.check(setup.task, self.job.trials, judges, answers, advice)
        total = sum(member.scale for member in winner.members)
        blend = [{**pvp_to_dict(m.prompted.pvp), "share": m.scale / total} for m in winner.members]
        found: dict[str, Any] = {"comparison": []}
        try:
            found = self._judged(propose, ranker, self._rivals(candidates, winner, ranker.rows))
        except OutOfCalls:
            warn(
                "The search stopped at --max-calls with the best prompt so far, and did not "
                "measure it. Run it again with a higher cap, which pays only for the new calls."
            )
        details = {"pvps_file": str(self.job.pvps_path), "blend": blend}
        details["comparison"] = found.pop("comparison")
        return Result(used, chosen=listed[0], candidates=listed, details=details, **found)

    def _choose(
        self, propose: Proposer, ranker: Ranker
    ) -> tuple[Candidates, list[Ranked], PromptPredictor]:
        contest, effort, candidates = self.contest, self.contest.effort, propose(ranker)
        pvps = [pvp for pvp, _ in candidates]
        ranking = contest.voted(pvps, ranker.rows, contest.rank(pvps, ranker.rows))
        leaders = ranking[: effort.blended]
        if min(effort.finalists, len(ranking)) > 1:
            ranking = ranker.final(pvps, ranking, effort, contest.criterion)
            leaders = ranking[:1]
        elif not contest.calibrates:
            warn(FROZEN_CAVEAT)
        return candidates, ranking, contest.winner(pvps, ranker.rows, leaders)

    def _rivals(
        self, candidates: Candidates, winner: PromptPredictor, rows: Rows
    ) -> dict[str, PromptPredictor]:
        """The winner, after the first given prompt as it is and with its bias taken out."""
        rivals = {}
        for pvp in [pvp for pvp, source in candidates if source == "given"][:1]:
            rivals["given"] = PromptPredictor(self.setup.task, ask(self.ranker.model, pvp))
            if self.contest.calibrates:
                rivals["given, calibrated"] = self.contest.calibrated(pvp, rows)
        return {**rivals, "winner": winner}

    def _judged(
        self, propose: Proposer, ranker: Ranker, rivals: dict[str, PromptPredictor]
    ) -> dict[str, Any]:
        """The result's test fields or else its estimate, with the `comparison` of the rivals."""
        setup, contest, found = self.setup, self.contest, dict[str, Any](comparison=[])
        if test := setup.with_labels(setup.draw(self.job.seed).test):
            found = self._tested(rivals, test)
        else:
            contest.scores.warn_of(rivals["winner"].prompted.pvp)
            if contest.calibrates and contest.effort.finalists < 2:
                found = self._estimated(propose, ranker)
        if contest.scores.capped:
            raise OutOfCalls
        return found

    def _tested(self, rivals: dict[str, PromptPredictor], test: Rows) -> dict[str, Any]:
        """In the precision of the saved model, so that `predict` gives these very figures."""
        table = Scores(as_saved(self.ranker.model), Trials(), is_final=True)
        contest, lines = replace(self.contest, scores=table), []

        def tested(name: str, rows: Rows) -> dict[str, Any]:
            trials = self.job.trials.within(f"rival-{list(rivals).index(name)}-{len(rows)}")
            return self.setup.tested(trials, rows, partial(contest.log_probs, rivals[name]))

        scored = tested("winner", test)
        # The given prompt costs one more pass, which a sample keeps small beside the search.
        most = self.setup.corpus.options.max_test or _COMPARED_ROWS
        some = sample(test, most, self.job.seed, "comparison")
        on = f"{len(some)} of the test rows" if len(some) < len(test) else "test rows"
        for name in rivals:
            with collect_warnings():  # Only the winner's are news.
                metrics = tested(name, some).get("metrics")
            lines.append({"prompt": name, "on": on, **(metrics or {})})
        return {"comparison": lines, **scored}

    def _estimated(self, propose: Proposer, ranker: Ranker) -> dict[str, Any]:
        """Each labelled row is answered by a winner that was chosen without it."""
        task, rows = self.setup.task, self.contest.judges(ranker.rows)
        labels, held_out = label_ids(rows, task), dict[str, np.ndarray]()
        if np.bincount(labels, minlength=len(task.labels)).min() < 2:
            warn("There is no estimate, since that takes two labelled rows of each class to judge.")
            return {"comparison": []}
        # Each class's rows are dealt out in turn, so every fold leaves some of each to learn from.
        places = np.argsort(np.argsort(labels, kind="stable")) % _OUTER_FOLDS
        for fold in range(places.max() + 1):
            train, test = (
                [rows[n] for n in np.flatnonzero(own)] for own in (places != fold, places == fold)
            )
            inner = replace(ranker, rows=train, trials=ranker.trials.within(f"fold-{fold}"))
            with collect_warnings():
                candidates, _, winner = self._choose(propose, inner)
                for name, rival in self._rivals(candidates, winner, train).items():
                    found = held_out.setdefault(name, np.zeros((len(rows), len(task.labels))))
                    found[places == fold] = np.nan_to_num(self.contest.log_probs(rival, test))
        each = {name: estimate(own, labels, task.labels) for name, own in held_out.items()}
        lines = [
            {"prompt": name, "on": "held-out labels", "accuracy": own["accuracy"]}
            for name, own in each.items()
        ]
        return {"comparison": lines, "estimate": each["winner"]}
