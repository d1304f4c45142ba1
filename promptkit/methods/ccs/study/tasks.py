"""A study's tasks, read and checked before any model is opened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from promptkit.data.corpus import Data
from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings, warn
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
    """A task with its rows and PVPs, and the analyses that are wanted of it."""

    name: str
    setup: Setup
    analyses: Sequence[str]
    negated: Setup | None
    """The file of its statements negated, if there is one."""
    with_labels: bool

    def identity(self) -> dict[str, Any]:
        negated = self.negated and self.negated.identity()["data"]
        return {**self.setup.identity(), "analyses": self.analyses, "negated": negated}

    def negated_rows(self, seed: int, most: int) -> list[Example]:
        rows = [row for row in self.negated.rows if row.label] if self.negated else []
        if self.negated and (blank := len(self.negated.rows) - len(rows)):
            warn(f"{blank} negated statements of {self.name} have no label, and are not scored.")
        return sample(rows, most, seed, "negated")


def prepare_task(given: StudyTask, study: Study, run: Run) -> PreparedTask:
    """Find a task's data and prompts, read them, and check that it has rows to test on."""
    source, effort, seed = given.data, ProbeEffort.at(run.effort), run.seeds[0]
    if study.data and not (source and Path(source).exists()):
        inside = Path(study.data, source or Path(given.task or "").stem)
        source = str(inside) if inside.exists() else source
    data = Data(source, given.task, study.k, max_test=study.max_test)
    prompts = Prompts(pvps=given.pvps, pattern=given.pattern)
    prompts = prompts if given.pattern else replace(prompts, top=study.top)
    setup = pairing.prepare_contrasts(data, prompts, study.probing, effort, seed)
    if study.appendix:
        own = setup.pvps if given.pvps or given.pattern else []
        setup = appendix.as_published(setup, own, study.probing.contrast, seed)
        setup = replace(setup, pvps=setup.pvps[: len(own) + (study.top or effort.ccs_templates)])
    by_file = source and (given.task is None or setup.task.name == "statements")
    name = given.name or (Path(source or "").stem if by_file else setup.task.name)
    with collect_warnings():  # They are given when the study runs.
        splits, seen = pairing.divide(setup, study.probing, effort, seed)
    if not splits["test"]:
        why = no_test_rows_left(seen) if seen else "Lower --pairs."
        raise InputError(f"{name} has no labelled rows left to test on. {why}")
    negated = given.negated
    if negated is None and source and Path(source).is_file():
        sibling = Path(source).with_name(f"neg_{Path(source).name}")
        negated = str(sibling) if sibling.exists() else None
    opposite = read_inputs(Data(negated, setup.task), Prompts())[0] if negated else None
    analyses = study.analyses if given.analyses is None else given.analyses
    return PreparedTask(name, setup, analyses, opposite, pairing.has_labels(setup, seed))
