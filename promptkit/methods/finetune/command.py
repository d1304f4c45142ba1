"""`promptkit train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike, Setup, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Plan, Training


@reporting
def train(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    training: Training | None = None,
    run: Run | None = None,
) -> Result:
    """Fine-tune on a few labelled rows, save the classifier, and score any test rows.

    With `top` PVPs, each gets a model of its own and their logits are averaged.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        training: How to fine-tune, as a `Training`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The PVP and the schedule as `chosen`, and `metrics` on any test rows. `load` opens its
        `run`.

    Example:
        >>> result = train(Data(task="demo", k=4), training=Training(updates=10))
        >>> result.labels_used, load(result.run).classes_.tolist()
        (8, ['negative', 'positive'])
    """
    run, options, training = run or Run(), Model.of(model), training or Training()
    effort = TuningEffort.at(run.effort)
    setup = _prepare(data, Prompts.of(prompts), training, effort.published)
    setup.require_labels(run.seeds[0], dev=effort.published)

    from promptkit.methods.finetune.untrained import new_predictor
    from promptkit.training import ensemble, grid, predictor
    from promptkit.training.loading import scorer

    task = setup.task
    pvps: list[PVP | None] = [*setup.pvps] or [None]
    models = {"model": options} | ({"embedder": training.retriever} if training.demos else {})
    for pvp in pvps:
        new_predictor(task, pvp, options, training, effort, setup.rows, 0)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed, dev=effort.published)
        rows, folder = draw.labelled, job.model_folder
        plan = training.plan(effort, len(rows))
        homes = [ensemble.member_folder(folder, n) for n in range(len(pvps))]
        homes = homes if len(pvps) > 1 else [folder]
        asked = sum(any(pvp is None or pvp.ask(row) for pvp in pvps) for row in rows)
        if (read := plan.rows_seen(asked)) < len(rows):
            warn(f"{plan.updates} updates read {read} of the {len(rows)} labelled rows.")
        read = (len(rows) if training.demos else read) + len(draw.dev)
        used = setup.labels_used([*rows, *draw.dev], read)

        def fit(number: int) -> dict[str, Any]:
            def new() -> grid.Trainable:
                return new_predictor(task, pvps[number], options, training, effort, rows, job.seed)

            own, trials = plan, job.trials.within(f"member-{number}")
            if draw.dev:
                own = grid.search_grid(new, rows, draw.dev, plan, training, trials, job.seed)
            member = new()
            member.fine_tune(rows, own, job.seed)
            predictor.save_predictor(member, homes[number], labels_used=used)
            return asdict(own)

        for number, home in enumerate(homes):
            job.trials.redo_if_damaged(home, "training", number)
        plans = [Plan(**found) for found in job.trials.map("training", range(len(pvps)), fit)]
        if len(pvps) > 1:
            entries = {**ensemble.ensemble_entries(len(pvps)), "labels_used": used}
            predictor.write_manifest(folder, task, entries)

        members = [
            {**(pvp_to_dict(pvp) if pvp else {}), **own.summary()}
            for pvp, own in zip(pvps, plans, strict=True)
        ]
        chosen = members[0] if len(members) == 1 else {"members": members}
        saved = scorer(folder, setup.pvps)
        collapse.check(task, job.trials, rows, saved, "Raise --updates, or change --learning-rate.")
        return Result(used, chosen=chosen, **setup.tested(job.trials, draw.test, saved))

    return execute("train", setup, models, asdict(training), run, work, effort)


def _prepare(data: DataLike, prompts: Prompts, training: Training, dev_labels: bool) -> Setup:
    if training.method == "head" and prompts != Prompts():
        raise InputError("--method head uses no prompt. Drop the template and label-word flags.")
    setup, given = read_inputs(data, prompts, dev_labels=dev_labels)
    if training.method == "head":
        return setup
    if not given and prompts.pattern is None:
        # FewGLUE's WSC has true rows only, which no other kind of PVP can learn from.
        present = {row.label for row in setup.corpus.rows("train")} - {None}
        given = [pvp for pvp in setup.task.pvps if present == {pvp.generated_label}]
    return with_prompts(setup, prompts, given, first=True)
