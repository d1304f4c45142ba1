"""Running a study: every model on every task, and then the tables, plots and result."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import TypedDict

import numpy as np

from promptkit import process_group
from promptkit.data.files.output import write_table
from promptkit.files import cache_folder
from promptkit.json_types import JsonObject
from promptkit.methods.ccs import pairing, signs
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.options import SUPERVISED, ProbeEffort
from promptkit.methods.ccs.reader import NliScorer, Reader, open_nli
from promptkit.methods.ccs.study import findings
from promptkit.methods.ccs.study.analyses import Analyst
from promptkit.methods.ccs.study.case import Case
from promptkit.methods.ccs.study.options import ANALYSES, FURTHER_ANALYSES, Study
from promptkit.methods.ccs.study.tasks import PreparedTask
from promptkit.methods.ccs.study.transfer import transfer
from promptkit.methods.shared.execution import Inputs, Job, execute
from promptkit.models.backends import open_model
from promptkit.models.capabilities import GivesStates
from promptkit.models.options import Model
from promptkit.models.weights import LocalModel
from promptkit.report.study import plot_study
from promptkit.runs.folder import PLOTS_FOLDER, TABLES_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_RESAMPLES, _PUBLISHED_RESAMPLES = 8, 32
_TRANSFERRED = {"transfer": ["ccs"], "transfer_others": ["tpc", "bss", "logistic"]}
"""The analyses that span tasks, each with its kinds of probe."""


class _CaseRecord(TypedDict):
    """What the trial of one model and task saves."""

    credits: dict[str, list[list[float]]]
    rows: list[tuple[str, JsonObject]]


def run_study(study: Study, models: list[Model], tasks: list[PreparedTask], run: Run) -> Result:
    """Check every model against every task, and then run the study in its folder."""
    (nli, nli_model), effort = open_nli(models[0], study.probing), ProbeEffort.at(run.effort)
    layers = [study.layer, *study.probing.layers]
    for model in models:
        reader = Reader(open_model(model, GivesStates, "ccs-study"), study.probing.tap, layers)
        for task in tasks:
            reader.check(task.setup)

    def work(job: Job) -> Result:
        return _Runner(study, models, tasks, nli, effort, job).result()

    inputs = Inputs(
        tasks[0].name if len(tasks) == 1 else f"{len(tasks)}_tasks",
        {"tasks": {task.name: task.identity() for task in tasks}},
        {f"{t.name} {split}": file for t in tasks for split, file in t.setup.sources.items()},
        "; ".join(f"{t.name}: {t.setup.task.credit}" for t in tasks if t.setup.task.credit),
        [path for task in tasks for path in task.setup.reads],
    )
    roles = {str(number): model for number, model in enumerate(models)} | nli_model
    options = {k: v for k, v in asdict(study).items() if k not in ("models", "tasks", "data")}
    options["probing"] = pairing.settings(study.probing)
    return execute("ccs-study", inputs, roles, options, run, work, effort)


@dataclass
class _Runner:
    """One run of a study. Its methods refer to models and tasks by number, as the trials do."""

    study: Study
    models: Sequence[Model]
    tasks: Sequence[PreparedTask]
    nli: NliScorer | None
    effort: ProbeEffort
    job: Job

    def __post_init__(self) -> None:
        probing, seed = self.study.probing, self.job.seed
        divided = (pairing.divide(task.setup, probing, self.effort, seed) for task in self.tasks)
        self.splits, self.seen_counts = zip(*divided, strict=True)
        self._opened = lru_cache(maxsize=1)(LocalModel)  # One model's weights at a time.

    def result(self) -> Result:
        tables, folder = self._tables(), self.job.folder
        paths = {name: folder / TABLES_FOLDER / f"{name}.csv" for name in tables}

        def write() -> list[str]:
            for name, rows in tables.items():
                write_table(paths[name], rows)
            return list(map(str, plot_study(folder / PLOTS_FOLDER, tables)))

        for model in self.models:
            findings.warn_of_nothing_found(tables, str(model.name))
        means = [row for row in tables["main"] if row["task"] == findings.MEAN]
        scores = {
            method: fmean(row["accuracy"] for row in means if row["method"] == method)
            for method in dict.fromkeys(row["method"] for row in means)
        }
        fitted_on = [row for rows in self.splits for row in rows[PAIRS] + rows[HELD_OUT]]
        label_count = sum(row.label is not None for row in fitted_on)
        details = {
            "summary": means,
            "claims": tables.get("claims", []),
            "evidence": tables["evidence"],
            "control_labels_used": {name: label_count for name in SUPERVISED if name in scores},
            "tables": list(map(str, paths.values())),
            "plots": process_group.current().lead(write),
        }
        used = sum(
            pairing.labels_used(task.setup, rows, self.study.probing, task.with_labels).count
            for task, rows in zip(self.tasks, self.splits, strict=True)
        )
        result = Result(used, metrics={"accuracy": scores.pop("ccs")}, details=details)
        n_test = sum(len(rows[TEST]) for rows in self.splits)
        return replace(result, n_test=n_test, n_seen=sum(self.seen_counts), controls=scores)

    def _tables(self) -> findings.Tables:
        models, tasks, trials = range(len(self.models)), range(len(self.tasks)), self.job.trials
        keys = [(model, task) for model in models for task in tasks]
        cases = dict(zip(keys, trials.map("cases", keys, self._analyse), strict=True))
        transfers = trials.map("transfer", models, self._transfer)
        tables: findings.Tables = {}
        for model in models:
            name, seed = str(self.models[model].name), self.job.seed
            records = {self.tasks[task].name: cases[model, task] for task in tasks}
            credits = {
                task: {method: np.array(values) for method, values in record["credits"].items()}
                for task, record in records.items()
            }
            rows = [("main", row) for row in findings.main_rows(credits, seed)]
            rows += [("significance", row) for row in findings.significance_rows(credits, seed)]
            for task, record in records.items():
                rows += [(table, {"task": task, **row}) for table, row in record["rows"]]
            for table, row in rows + transfers[model]:
                tables.setdefault(table, []).append({"model": name, **row})
            for claim in list(findings.claims(tables, name)):
                tables.setdefault("claims", []).append({"model": name, **claim})
        return tables

    def _case(self, model: int, task: int, side: str) -> Case:
        probing, job, setup = self.study.probing, self.job, self.tasks[task].setup
        tap, cache = replace(probing.tap, side=side), cache_folder(probing.cache)
        reader = Reader(self._opened(self.models[model]), tap, [self.study.layer], cache)
        rows, with_labels = self.splits[task], self.tasks[task].with_labels
        sets = ContrastSets(setup.task, reader, setup.pvps, rows, probing, job.seed, with_labels)
        signs.check(sets)
        return Case(sets, job.trials.within(f"case-{model}-{task}"))

    def _side(self, model: int) -> str:
        """The side to read. The first task decides, so that probes can transfer between tasks."""
        return self._case(model, 0, self.study.probing.tap.side).sets.with_side().reader.tap.side

    def _analyse(self, key: tuple[int, int]) -> _CaseRecord:
        case, task = self._case(*key, self._side(key[0])), self.tasks[key[1]]
        credits = case.main_credits(self.study.methods, self.nli)
        resamples = _PUBLISHED_RESAMPLES if self.effort.published else _RESAMPLES
        negated = task.negated_rows(self.job.seed, len(case.sets.rows[TEST]))
        analyst = Analyst(case, self.study, resamples, negated)
        names = [name for name in ANALYSES + FURTHER_ANALYSES if name in task.analyses]
        names = [name for name in names if name not in _TRANSFERRED]
        tables = case.trials.map("analyses", names, lambda name: list(getattr(analyst, name)()))
        rows = [("evidence", case.evidence()), *chain(*tables)]
        return {"credits": {method: credits[method].tolist() for method in credits}, "rows": rows}

    def _transfer(self, model: int) -> list[tuple[str, JsonObject]]:
        rows = []
        for table, methods in _TRANSFERRED.items():
            tasks = [n for n, task in enumerate(self.tasks) if table in task.analyses]
            if len(tasks) < 2:
                continue
            side = self._side(model)
            cases = {self.tasks[task].name: self._case(model, task, side) for task in tasks}
            for method in methods:
                column = {"method": method} if len(methods) > 1 else {}
                rows += [(table, {**column, **row}) for row in transfer(cases, method)]
        return rows
