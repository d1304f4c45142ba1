"""A study's tasks, read and checked before any model is opened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.data.corpus import Data
from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings, warn
from promptkit.json_types import JsonObject
from promptkit.methods.ccs import pairing
from promptkit.methods.ccs.options import ProbeEffort
from promptkit.methods.ccs.study import appendix
from promptkit.methods.ccs.study.options import Study, StudyTask
from promptkit.methods.shared.setup import Setup, no_test_rows_left, read_inputs
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts
from promptkit.runs.options import Run


@dataclass(frozen=True)
class PreparedTask:
    """A task with its rows and PVPs, and the analyses to run on it."""

    name: str
    setup: Setup
    analyses: Sequence[str]
    negated: Setup | None
    """The file of its statements negated, if there is one."""
    with_labels: bool

    def identity(self) -> JsonObject:
        negated = self.negated and self.negated.identity()["data"]
        return {**self.setup.identity(), "analyses": self.analyses, "negated": negated}

    def negated_rows(self, seed: int, limit: int) -> list[Example]:
        rows = [row for row in self.negated.rows if row.label] if self.negated else []
        if self.negated and (blank := len(self.negated.rows) - len(rows)):
            warn(f"{blank} negated statements of {self.name} have no label, and are not scored.")
        return sample(rows, limit, seed, "negated")


def prepare_task(entry: StudyTask, study: Study, run: Run) -> PreparedTask:
    """Find a task's data and prompts, read them, and check that it has rows to test on."""
    source, effort, seed = entry.data, ProbeEffort.at(run.effort), run.seeds[0]
    if study.data and not (source and Path(source).exists()):
        inside = Path(study.data, source or Path(entry.task or "").stem)
        source = str(inside) if inside.exists() else source
    data = Data(source, entry.task, study.k, max_test=study.max_test)
    prompts = Prompts(pvps=entry.pvps, pattern=entry.pattern)
    prompts = prompts if entry.pattern else replace(prompts, top=study.top)
    setup = pairing.prepare_contrasts(data, prompts, study.probing, effort, seed)
    if study.appendix:
        user_pvps = setup.pvps if entry.pvps or entry.pattern else []
        setup = appendix.as_published(setup, user_pvps, study.probing.contrast, seed)
        count = len(user_pvps) + (study.top or effort.ccs_templates)
        setup = replace(setup, pvps=setup.pvps[:count])
    by_file = source and (entry.task is None or setup.task.name == "statements")
    name = entry.name or (Path(source or "").stem if by_file else setup.task.name)
    with collect_warnings():  # They are raised when the study runs.
        splits, seen = pairing.divide(setup, study.probing, effort, seed)
    if not splits["test"]:
        advice = no_test_rows_left(seen) if seen else "Lower --pairs."
        raise InputError(f"{name} has no labelled rows left to test on. {advice}")
    negated = entry.negated
    if negated is None and source and Path(source).is_file():
        sibling = Path(source).with_name(f"neg_{Path(source).name}")
        negated = str(sibling) if sibling.exists() else None
    opposite = read_inputs(Data(negated, setup.task), Prompts())[0] if negated else None
    analyses = study.analyses if entry.analyses is None else entry.analyses
    return PreparedTask(name, setup, analyses, opposite, pairing.has_labels(setup, seed))
