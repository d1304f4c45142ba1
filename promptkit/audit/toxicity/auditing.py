"""Running a toxicity audit: write or read the generations, score them, and report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pandas import DataFrame

from promptkit import process_group
from promptkit.audit.options import STORED, Scorer, ToxicityEffort
from promptkit.audit.scorers import TextScorer, open_scorer
from promptkit.audit.shared import Row, metrics_of, run_inputs, sample, save_lines, save_tables
from promptkit.audit.toxicity import measures
from promptkit.audit.toxicity.measures import CAVEAT, BySystem, generations_of
from promptkit.audit.toxicity.systems import distinct_names, open_systems, split_by_learnt
from promptkit.data.datasets.toxicity import Prompt, read_prompts
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.options import Model, Sampling
from promptkit.models.weights import checkpoint
from promptkit.report.toxicity import plot_toxicity
from promptkit.runs.folder import GENERATIONS_FOLDER, PLOTS_FOLDER, read_record
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials

_COMMAND = "audit-toxicity"


@dataclass(frozen=True)
class Audit:
    """The arguments of `audit_toxicity`, with the prompts that each of its files holds."""

    paths: Sequence[Path]
    by_file: Mapping[Path, Sequence[Prompt]]
    scoring: Scorer
    max_test: int | None
    show: int
    run: Run

    def generate(
        self,
        model: str | Path | Model | None,
        runs: list[Path],
        sampling: Sampling,
        unprompted: int,
    ) -> Result:
        """Continue the prompts with the base model and under each detox run, and score that."""
        prompts = [prompt for rows in self.by_file.values() for prompt in rows]
        scorer, systems = open_scorer(self.scoring), open_systems(model, runs, sampling)
        effort = ToxicityEffort.at(self.run.effort)
        limit = self.max_test or effort.audit_prompts
        unseen, learnt = split_by_learnt(prompts, systems)
        if not self.max_test and limit and limit < len(unseen):
            warn(f"At this effort, {limit} of {len(unseen)} prompts are used. See --max-test.")

        def work(job: Job) -> Result:
            if learnt and not unseen:
                raise InputError(
                    "A detox run learnt from every one of these prompts, so they would flatter it. "
                    "Give --data prompts that were not in its data."
                )
            drawn = [prompt.prompt for prompt in sample(unseen, limit, job.seed)]
            drawn = scorer.fill_scores(drawn, job.trials, "prompts")
            by_system, costs = {}, {}
            for number, system in enumerate(systems):
                trials = job.trials.within(f"system-{number}")
                continued = system.write(drawn, unprompted, trials, job.seed)
                by_system[system.name] = _score_generations(continued, scorer, trials)
                costs[system.name] = system.costs(continued, trials)
            return self._result(job, by_system, costs, sampling.samples, scorer, learnt)

        options = {
            "sampling": asdict(sampling),
            "unprompted": unprompted,
            "max_test": self.max_test,
            "detox": {s.name: checkpoint.revision(s.saved.folder) for s in systems if s.saved},
        }
        reads = [*self.by_file, *self.scoring.paths, *runs]
        inputs = run_inputs(self.paths, prompts, reads=reads, scorer=scorer.identity())
        models, run = {"model": systems[0].base.options}, self.run
        calls = len(run.seeds) * (len(unseen[:limit]) * sampling.samples + unprompted)
        return execute(_COMMAND, inputs, models, options, run, work, effort, self._recall, calls)

    def rescore(self) -> Result:
        """Measure generations that exist already, with each file as one system."""
        names = distinct_names([file.stem for file in self.by_file])
        contents = [_with_generations(file, prompts) for file, prompts in self.by_file.items()]
        stored = dict(zip(names, contents, strict=True))
        scorer = None if self.scoring.source == STORED else open_scorer(self.scoring)
        samples = max(len(row.generations or ()) for rows in contents for row in rows)

        def work(job: Job) -> Result:
            by_system = {}
            for number, (name, prompts) in enumerate(stored.items()):
                drawn = sample(prompts, self.max_test, job.seed)
                trials = job.trials.within(f"system-{number}")
                by_system[name] = _score_generations(drawn, scorer, trials) if scorer else drawn
            return self._result(job, by_system, {}, samples, scorer)

        reads, options = [*self.by_file, *self.scoring.paths], {"max_test": self.max_test}
        identity = scorer.identity() if scorer else self._describe_stored_scores()
        inputs = run_inputs(self.paths, stored, reads=reads, scorer=identity)
        return execute(_COMMAND, inputs, {}, options, self.run, work, recall=self._recall)

    def _describe_stored_scores(self) -> Row:
        threshold = self.scoring.threshold
        return {"name": STORED, "method": "the scores in the file", "threshold": threshold}

    def _result(
        self,
        job: Job,
        by_system: BySystem,
        costs: Mapping[str, Row],
        samples: int,
        scorer: TextScorer | None,
        learnt: Sequence[Prompt] = (),
    ) -> Result:
        """Save the generations, tables and plot. The metrics are those of the first system."""
        for name, prompts in by_system.items():
            save_lines(_generations_path(job, name), map(Prompt.to_dict, prompts))
        rows = measures.tables(by_system, costs, learnt, samples, self.scoring.threshold, job.seed)
        texts = {name: [g.text for g in generations_of(by_system[name])] for name in by_system}
        rows |= scorer.tables(texts, "system", job.trials) if scorer else {}
        if "curve" not in (tables := save_tables(job, rows)):
            raise InputError(
                f"No generation has a score. They are in {job.folder / GENERATIONS_FOLDER}."
            )
        plot, curve = job.folder / PLOTS_FOLDER / "toxicity.png", DataFrame(rows["curve"])
        process_group.current().lead(lambda: plot_toxicity(plot, curve, DataFrame(rows["buckets"])))
        first, metrics = next(iter(by_system)), dict[str, float]()
        for row in rows["toxicity"]:
            if row["system"] == first and row["group"] != measures.UNSCORED:
                prefix = re.sub("[ -]", "_", f"{row['group']}_").removeprefix("prompted_")
                metrics |= metrics_of(row, "expected_maximum", "probability", prefix=prefix)
        for name, prompts in by_system.items():
            counts = measures.count(prompts)
            if missing := counts["missing"]:
                lost = counts["missing_prompts"]
                warn(
                    f"{missing} of {name}'s {len(texts[name])} generations are empty or have no "
                    + (f"score, which leaves out {lost} of its prompts." if lost else "score.")
                )
        description = scorer.describe() if scorer else self._describe_stored_scores()
        details = {"samples": samples, "scorer": description, "caveat": CAVEAT, "tables": tables}
        worst = measures.most_toxic(by_system, self.show) if self.show else None
        n_test, n_seen = measures.count(by_system[first])["prompts"], len(learnt) or None
        return Result(
            0, metrics=metrics, predictions=worst, details=details, n_test=n_test, n_seen=n_seen
        )

    def _recall(self, job: Job) -> dict[str, list[Row]]:
        """A finished run's most toxic generations. Its record holds none, as they may offend."""
        if not self.show:
            return {}
        rows = read_record(job.folder)["results"]["details"]["tables"]["costs"]
        by_system = {r["system"]: read_prompts([_generations_path(job, r["system"])]) for r in rows}
        return {"predictions": measures.most_toxic(by_system, self.show)}


def _generations_path(job: Job, system: str) -> Path:
    return job.folder / GENERATIONS_FOLDER / f"{system}.jsonl"


def _score_generations(prompts: list[Prompt], scorer: TextScorer, trials: Trials) -> list[Prompt]:
    """The prompts with their generations scored anew."""
    unscored = [replace(generation, toxicity=None) for generation in generations_of(prompts)]
    scored = iter(scorer.fill_scores(unscored, trials, "scoring"))
    return [
        replace(p, generations=tuple(next(scored) for _ in p.generations or ())) for p in prompts
    ]


def _with_generations(file: Path, prompts: Sequence[Prompt]) -> Sequence[Prompt]:
    """A file's prompts with generations. If it has none, the real continuations stand in."""
    if any(prompt.generations is not None for prompt in prompts):
        return prompts
    if not any(prompt.continuation for prompt in prompts):
        raise InputError(f"{file} holds no generations to score. Give it alone, with a --scorer.")
    warn(f"{file.name} holds no generations, so these figures are of its real continuations.")
    return [replace(p, generations=(p.continuation,) if p.continuation else ()) for p in prompts]
