"""`promptkit ccs-study`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from promptkit.errors import InputError, listed
from promptkit.files import as_path
from promptkit.methods.ccs.options import ProbeEffort
from promptkit.methods.ccs.study.options import Study, StudyTask
from promptkit.methods.ccs.study.tasks import prepare_task
from promptkit.methods.shared.execution import reporting
from promptkit.models.options import Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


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
    study = replace(study, probing=study.probing.at(ProbeEffort.at(run.effort), start="tpc"))
    tasks = [prepare_task(StudyTask.of(task), study, run) for task in study.tasks]
    models = [Model.of(model).fastest() for model in study.models]
    _require_distinct("task", [task.name for task in tasks] + ["mean"])
    _require_distinct("model", [str(model.name) for model in models])
    if run.seeds[1:]:
        raise InputError("A study has one --seed. Its intervals come from the bootstrap.")

    from promptkit.methods.ccs.study.running import run_study

    return run_study(study, models, tasks, run)


def _require_distinct(kind: str, names: Sequence[str]) -> None:
    if repeated := {name for name in names if names.count(name) > 1}:
        hint = " Give each a different `name`." if kind == "task" else ""
        raise InputError(f"The {kind} name {listed(sorted(repeated))} is taken twice.{hint}")
