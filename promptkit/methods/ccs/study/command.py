"""`promptkit ccs-study`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from promptkit import process_group
from promptkit.data.corpus import Data
from promptkit.data.files.output import write_table
from promptkit.errors import InputError, listed
from promptkit.feedback import collect_warnings, warn
from promptkit.files import as_path
from promptkit.methods.ccs import pairing
from promptkit.methods.ccs.options import SUPERVISED, ProbeEffort
from promptkit.methods.ccs.study.options import Study, StudyTask
from promptkit.methods.shared.execution import Inputs, Job, execute, reporting
from promptkit.methods.shared.setup import Setup, read_inputs
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts
from promptkit.runs.folder import PLOTS_FOLDER, TABLES_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.methods.ccs.reader import Judge
    from promptkit.methods.ccs.study.case import Case
    from promptkit.methods.ccs.study.findings import Tables

_RESAMPLES, _PUBLISHED_RESAMPLES = 8, 32


@dataclass(frozen=True)
class _Subject:
    """A task of the study, read and checked."""

    name: str
    setup: Setup
    analyses: Sequence[str]
    negated: Setup | None

    def identity(self) -> dict[str, Any]:
        negated = self.negated and self.negated.identity()["data"]
        return {**self.setup.identity(), "analyses": self.analyses, "negated": negated}

    def negated_rows(self, seed: int, most: int) -> list[Example]:
        from promptkit.data.splits import sample

        rows = [row for row in self.negated.rows if row.label] if self.negated else []
        if self.negated and (blank := len(self.negated.rows) - len(rows)):
            warn(f"{blank} negated statements of {self.name} have no label, and are not scored.")
        return sample(rows, most, seed, "negated")


@reporting
def ccs_study(study: Study | str | Path | None = None, *, run: Run | None = None) -> Result:
    """Run the CCS paper's analyses and its critics' controls, as tables and plots.

    Args:
        study: A `Study`, or the path of a YAML file that describes one.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        CCS's mean accuracy in `metrics`, the other methods' in `controls`, and the files in
        `details`.

    Example:
        >>> study = Study(k=4, top=1, methods=["ccs"], analyses=["main"])
        >>> ccs_study(study, run=Run(effort="quick")).labels_used
        8
    """
    if not isinstance(study, Study):
        study = Study.load(None if study is None else as_path(study))
    run = run or Run()
    subjects = [_read(StudyTask.of(task), study, run) for task in study.tasks]
    models = [Model.of(model) for model in study.models]
    _require_distinct("task", [subject.name for subject in subjects] + ["mean"])
    _require_distinct("model", [str(model.name) for model in models])
    if run.seeds[1:]:
        raise InputError("A study has one --seed. Its intervals come from the bootstrap.")

    from promptkit.methods.ccs.cache import cache_folder
    from promptkit.methods.ccs.reader import Judge
    from promptkit.models.local.entailment import Entailment

    roles, judge = {str(number): model for number, model in enumerate(models)}, None
    if study.probing.nli:
        roles["nli"] = replace(models[0], name=study.probing.nli, chat=False)
        judge = Judge(Entailment(roles["nli"]), cache_folder(study.probing.cache))
    for model in models:
        _check(model, subjects, study)

    def work(job: Job) -> Result:
        return _Runner(study, models, subjects, judge, run, job).result()

    inputs = Inputs(
        subjects[0].name if len(subjects) == 1 else f"{len(subjects)}_tasks",
        {"tasks": {subject.name: subject.identity() for subject in subjects}},
        {f"{s.name} {split}": file for s in subjects for split, file in s.setup.sources.items()},
        "; ".join(f"{s.name}: {s.setup.task.credit}" for s in subjects if s.setup.task.credit),
        [path for subject in subjects for path in subject.setup.reads],
    )
    options = {k: v for k, v in asdict(study).items() if k not in ("models", "tasks", "data")}
    options["probing"] = pairing.settings(study.probing)
    return execute("ccs-study", inputs, roles, options, run, work, ProbeEffort.at(run.effort))


def _read(given: StudyTask, study: Study, run: Run) -> _Subject:
    source = given.data
    if study.data and not (source and Path(source).exists()):
        inside = Path(study.data, source or Path(given.task or "").stem)
        source = str(inside) if inside.exists() else source
    data = Data(source, given.task, study.k, max_test=study.max_test)
    prompts = Prompts(pvps=given.pvps, pattern=given.pattern)
    prompts = prompts if given.pattern else replace(prompts, top=study.top)
    setup = pairing.prepare_contrasts(data, prompts, ProbeEffort.at(run.effort), run.seeds[0])
    study.probing.sign_rule(pairing.has_labels(setup, run.seeds[0]))
    by_file = source and (given.task is None or setup.task.name == "statements")
    name = given.name or (Path(source or "").stem if by_file else setup.task.name)
    with collect_warnings():
        if not pairing.divide(setup, study.probing, ProbeEffort.at(run.effort), run.seeds[0])[
            "test"
        ]:
            raise InputError(f"{name} has no labelled rows left to test on. Lower --pairs.")
    negated = given.negated
    if negated is None and source and Path(source).is_file():
        sibling = Path(source).with_name(f"neg_{Path(source).name}")
        negated = str(sibling) if sibling.exists() else None
    opposite = read_inputs(Data(negated, setup.task), Prompts())[0] if negated else None
    return _Subject(
        name, setup, study.analyses if given.analyses is None else given.analyses, opposite
    )


def _require_distinct(what: str, names: Sequence[str]) -> None:
    if repeated := {name for name in names if names.count(name) > 1}:
        hint = " Give each a `name` of its own." if what == "task" else ""
        raise InputError(f"The {what} name {listed(sorted(repeated))} is taken twice.{hint}")


def _check(model: Model, subjects: Sequence[_Subject], study: Study) -> None:
    from promptkit.methods.ccs.reader import Reader
    from promptkit.models.local.language_model import LanguageModel
    from promptkit.models.local.scoring import Prompted

    opened = LanguageModel(model)
    Reader(opened, study.probing.tap, [study.layer, *study.probing.layers]).check()
    for subject in subjects:
        for pvp in subject.setup.pvps:
            Prompted(opened, pvp).check(subject.setup.rows)


class _Runner:
    def __init__(
        self,
        study: Study,
        models: Sequence[Model],
        subjects: Sequence[_Subject],
        judge: "Judge | None",
        run: Run,
        job: Job,
    ) -> None:
        from promptkit.models.local.language_model import LanguageModel

        self.study, self.models, self.subjects, self.judge = study, models, subjects, judge
        self.effort, self.job = ProbeEffort.at(run.effort), job
        self.splits = [
            pairing.divide(s.setup, study.probing, ProbeEffort.at(run.effort), job.seed)
            for s in subjects
        ]
        self.labelled = [pairing.has_labels(subject.setup, job.seed) for subject in subjects]
        self._opened = lru_cache(maxsize=1)(LanguageModel)

    def result(self) -> Result:
        from promptkit.methods.ccs.study import findings
        from promptkit.report.study import plot_study

        tables, folder = self._tables(), self.job.folder

        def write() -> list[str]:
            for name, rows in tables.items():
                write_table(folder / TABLES_FOLDER / f"{name}.csv", rows)
            return list(map(str, plot_study(folder / PLOTS_FOLDER, tables)))

        for model in self.models:
            own = [row for row in tables["evidence"] if row["model"] == model.name]
            layer = own[0]["layer"]
            if empty := [row["task"] for row in own if not row["found"]]:
                warn(f"Nothing was found in {model.name}, layer {layer}, for {listed(empty)}.")
            for row in (row for row in tables["main"] if row["model"] == model.name):
                tasks = listed(task for task in empty if row["task"] in (task, findings.MEAN))
                row["warning"] = tasks and f"Nothing was found for {tasks}."
        means = [row for row in tables["main"] if row["task"] == findings.MEAN]
        scores = {
            method: fmean(row["accuracy"] for row in means if row["method"] == method)
            for method in dict.fromkeys(row["method"] for row in means)
        }
        known = sum(
            row.label is not None
            for rows in self.splits
            for row in rows["pairs"] + rows["held-out"]
        )
        details = {
            "summary": means,
            "claims": tables.get("claims", []),
            "evidence": tables["evidence"],
            "control_labels_used": {method: known for method in SUPERVISED if method in scores},
            "tables": [str(folder / TABLES_FOLDER / f"{name}.csv") for name in tables],
            "plots": process_group.current().lead(write),
        }
        spending = zip(self.subjects, self.splits, self.labelled, strict=True)
        return Result(
            sum(
                pairing.labels_spent(s.setup, rows, self.study.probing, own)
                for s, rows, own in spending
            ),
            metrics={"accuracy": scores.pop("ccs")},
            n_test=sum(len(rows["test"]) for rows in self.splits),
            controls=scores,
            details=details,
        )

    def _tables(self) -> "Tables":
        import numpy as np

        from promptkit.methods.ccs.study import findings

        models, tasks, trials = range(len(self.models)), range(len(self.subjects)), self.job.trials
        keys = [(model, task) for model in models for task in tasks]
        cases = dict(zip(keys, trials.map("cases", keys, self._analyse), strict=True))
        transfers = trials.map("transfer", models, self._transfer)
        tables: Tables = {}
        for model in models:
            name = str(self.models[model].name)
            own = {self.subjects[task].name: cases[model, task] for task in tasks}
            credits = {
                task: {method: np.array(found) for method, found in case["credits"].items()}
                for task, case in own.items()
            }
            rows = [("main", row) for row in findings.main_rows(credits, self.job.seed)]
            rows += [
                ("significance", r) for r in findings.significance_rows(credits, self.job.seed)
            ]
            rows += [(table, {"task": task, **r}) for task in own for table, r in own[task]["rows"]]
            for table, row in rows + [("transfer", row) for row in transfers[model]]:
                tables.setdefault(table, []).append({"model": name, **row})
            for claim in list(findings.claims(tables, name)):
                tables.setdefault("claims", []).append({"model": name, **claim})
        return tables

    def _case(self, model: int, task: int, side: str | None = None) -> "Case":
        from promptkit.methods.ccs import signs
        from promptkit.methods.ccs.cache import cache_folder
        from promptkit.methods.ccs.contrast_states import Material
        from promptkit.methods.ccs.reader import Reader
        from promptkit.methods.ccs.study.case import Case

        probing, setup = self.study.probing, self.subjects[task].setup
        tap = replace(probing.tap, side=side or probing.side)
        opened = self._opened(self.models[model])
        reader = Reader(opened, tap, [self.study.layer], cache_folder(probing.cache))
        material = Material(
            setup.task, reader, setup.pvps, self.splits[task], probing, self.job.seed
        )
        signs.check(probing.sign_rule(self.labelled[task]), material)
        return Case(material, self.labelled[task], self.job.trials.within(f"case-{model}-{task}"))

    def _sided(self, model: int, task: int) -> "Case":
        """The first task settles `auto` for a model, so that its probes share one space."""
        side = self._case(model, 0).material.sided().reader.tap.side
        return self._case(model, task, side)

    def _analyse(self, key: tuple[int, int]) -> dict[str, Any]:
        from promptkit.methods.ccs.study import main_table
        from promptkit.methods.ccs.study.analyses import ANALYSES, Analyst

        case, subject = self._sided(*key), self.subjects[key[1]]
        credits = main_table.credits(case, self.study.methods, self.judge)
        analyst = Analyst(
            case,
            self.study,
            _PUBLISHED_RESAMPLES if self.effort.published else _RESAMPLES,
            subject.negated_rows(self.job.seed, len(self.splits[key[1]]["test"])),
        )
        wanted = [name for name in ANALYSES if name in subject.analyses]
        found = case.trials.map("analyses", wanted, lambda name: list(ANALYSES[name](analyst)))
        return {
            "credits": {method: credit.tolist() for method, credit in credits.items()},
            "rows": [
                ("evidence", main_table.evidence(case)),
                *(row for own in found for row in own),
            ],
        }

    def _transfer(self, model: int) -> list[dict[str, Any]]:
        from promptkit.methods.ccs.study.transfer import transfer

        tasks = [n for n, subject in enumerate(self.subjects) if "transfer" in subject.analyses]
        if len(tasks) < 2:
            return []
        side = self._sided(model, 0).material.reader.tap.side
        cases = {self.subjects[task].name: self._case(model, task, side) for task in tasks}
        return list(transfer(cases, self.job.seed))
