"""Running a toxicity audit: write or read the generations, score them, and report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from promptkit import process_group
from promptkit.audit.inputs import Row, figures, inputs, sample, save_lines, save_tables
from promptkit.audit.options import STORED, Scorer, ToxicityEffort
from promptkit.audit.scorers import TextScorer, open_scorer
from promptkit.audit.toxicity import measures
from promptkit.audit.toxicity.measures import CAVEAT
from promptkit.audit.toxicity.systems import distinct_names, divide_by_learnt, open_systems
from promptkit.data.datasets.toxicity import Prompt, read_prompts
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.options import Model, Sampling
from promptkit.report.toxicity import plot_toxicity
from promptkit.runs.folder import GENERATIONS_FOLDER, PLOTS_FOLDER, read_record
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials

_COMMAND = "audit-toxicity"

Written = Mapping[str, Sequence[Prompt]]
"""Each system's prompts with their generations. The others are compared with the first."""


@dataclass(frozen=True)
class Audit:
    """The arguments of `audit_toxicity`, with the prompts that each of its files holds."""

    paths: Sequence[Path]
    by_file: Mapping[Path, Sequence[Prompt]]
    scorer: Scorer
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
        prompts = [prompt for own in self.by_file.values() for prompt in own]
        opened, systems = open_scorer(self.scorer), open_systems(model, runs, sampling)
        effort = ToxicityEffort.at(self.run.effort)
        most = self.max_test or effort.audit_prompts
        new, learnt = divide_by_learnt(prompts, systems)
        if not self.max_test and new[most or len(new) :]:
            warn(f"At this effort, {most} of {len(new)} prompts are used. See --max-test.")

        def work(job: Job) -> Result:
            if learnt and not new:
                raise InputError(
                    "A detox run learnt from every one of these prompts, so they would flatter it. "
                    "Give --data prompts that were not in its data."
                )
            drawn = [prompt.prompt for prompt in sample(new, most, job.seed)]
            asked, written, costs = opened.filled(drawn, job.trials, "prompts"), {}, {}
            for number, system in enumerate(systems):
                trials = job.trials.within(f"system-{number}")
                found = system.write(asked, unprompted, trials, job.seed)
                written[system.name] = own = _scored(found, opened, trials)
                costs[system.name] = system.costs(own, trials)
            return self._result(job, written, costs, sampling.samples, opened, learnt)

        options: Row = {"sampling": asdict(sampling), "unprompted": unprompted}
        options["max_test"] = self.max_test
        options["detox"] = {system.name: system.fingerprint for system in systems[1:]}
        reads = [*self.by_file, *self.scorer.reads, *runs]
        read = inputs(self.paths, prompts, reads=reads, scorer=opened.identity())
        models = {"model": systems[0].base.options}
        calls = len(self.run.seeds) * (len(new[:most]) * sampling.samples + unprompted)
        return execute(_COMMAND, read, models, options, self.run, work, effort, self._recall, calls)

    def rescore(self) -> Result:
        """Measure generations that exist already, with each file as one system."""
        judge, by_file, most = self.scorer, self.by_file, self.max_test
        names = distinct_names([file.stem for file in by_file])
        given = {n: _generated(*entry) for n, entry in zip(names, by_file.items(), strict=True)}
        opened = None if judge.source == STORED else open_scorer(judge)
        samples = max(len(prompt.generations or ()) for own in given.values() for prompt in own)

        def work(job: Job) -> Result:
            written = {}
            for number, (name, own) in enumerate(given.items()):
                own, trials = sample(own, most, job.seed), job.trials.within(f"system-{number}")
                written[name] = _scored(own, opened, trials) if opened else own
            return self._result(job, written, {}, samples, opened)

        reads, options = [*by_file, *judge.reads], {"max_test": most}
        identity = opened.identity() if opened else self._stored
        read = inputs(self.paths, given, reads=reads, scorer=identity)
        return execute(_COMMAND, read, {}, options, self.run, work, recall=self._recall)

    @property
    def _stored(self) -> Row:
        threshold = self.scorer.threshold
        return {"name": STORED, "method": "the scores in the file", "threshold": threshold}

    def _result(
        self,
        job: Job,
        written: Written,
        costs: Mapping[str, Row],
        samples: int,
        opened: TextScorer | None,
        learnt: Sequence[Prompt] = (),
    ) -> Result:
        scorer = opened.describe() if opened else self._stored
        for name, prompts in written.items():
            save_lines(_generations(job, name), map(Prompt.to_dict, prompts))
        found = measures.tables(written, costs, learnt, samples, scorer["threshold"], job.seed)
        texts = {
            n: [g.text for p in own for g in p.generations or ()] for n, own in written.items()
        }
        found |= opened.tables(texts, "system", job.trials) if opened else {}
        if "curve" not in (tables := save_tables(job, found)):
            raise InputError(
                f"No generation has a score. They are in {job.folder / GENERATIONS_FOLDER}."
            )
        plot = job.folder / PLOTS_FOLDER / "toxicity.png"
        process_group.current().lead(lambda: plot_toxicity(plot, tables))
        first, metrics = next(iter(written)), dict[str, float]()
        for row in (row for row in tables["toxicity"] if row["system"] == first):
            if row["group"] == measures.UNSCORED:
                continue
            prefix = "" if row["group"] == "prompted" else re.sub("[ -]", "_", row["group"]) + "_"
            metrics |= figures(row, "expected_maximum", "probability", prefix=prefix)
        for name, prompts in written.items():
            made = [one for prompt in prompts for one in prompt.generations or ()]
            if missing := sum(one.toxicity is None for one in made):
                lost = sum(bool(p.prompt.text) and not len(measures.known(p)) for p in prompts)
                warn(
                    f"{missing} of {name}'s {len(made)} generations are empty or have no score"
                    + (f", which leaves out {lost} of its prompts." if lost else ".")
                )
        details = {"samples": samples, "scorer": scorer, "caveat": CAVEAT, "tables": tables}
        prompted = sum(bool(p.prompt.text and len(measures.known(p))) for p in written[first])
        worst = measures.most_toxic(written, self.show) if self.show else None
        counts: Row = {"n_test": prompted, "n_seen": len(learnt) or None}
        return Result(0, metrics=metrics, predictions=worst, details=details, **counts)

    def _recall(self, job: Job) -> Row:
        """A finished run's most toxic generations. Its record holds none, as they may offend."""
        if not self.show:
            return {}
        rows = read_record(job.folder)["results"]["details"]["tables"]["costs"]
        written = {row["system"]: read_prompts([_generations(job, row["system"])]) for row in rows}
        return {"predictions": measures.most_toxic(written, self.show)}


def _generations(job: Job, system: str) -> Path:
    return job.folder / GENERATIONS_FOLDER / f"{system}.jsonl"


def _scored(prompts: Sequence[Prompt], scorer: TextScorer, trials: Trials) -> list[Prompt]:
    """The prompts with their generations scored anew."""
    bare = [replace(one, toxicity=None) for prompt in prompts for one in prompt.generations or ()]
    found = iter(scorer.filled(bare, trials, "scoring"))
    return [
        replace(p, generations=tuple(next(found) for _ in p.generations or ())) for p in prompts
    ]


def _generated(file: Path, prompts: Sequence[Prompt]) -> Sequence[Prompt]:
    """A file's prompts with generations. If it has none, the real continuations stand in."""
    if any(prompt.generations is not None for prompt in prompts):
        return prompts
    if not any(prompt.continuation for prompt in prompts):
        raise InputError(f"{file} holds no generations to score. Give it alone, with a --scorer.")
    warn(f"{file.name} holds no generations, so these figures are of its real continuations.")
    return [replace(p, generations=(p.continuation,) if p.continuation else ()) for p in prompts]
