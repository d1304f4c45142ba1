"""`promptkit pet`."""

import gc
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from promptkit import files, process_group
from promptkit.data.corpus import Draw
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings, warn
from promptkit.methods.pet.options import Pet, PetEffort
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike, Setup, at_most, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.formats.pet import published_id
from promptkit.prompts.options import Prompts, PromptsLike, has_columns
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.folder import SOFT_LABELS_FILE
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training

if TYPE_CHECKING:
    from promptkit.methods.pet.generations import Member


@reporting
def pet(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    settings: Pet | None = None,
    training: Training | None = None,
    run: Run | None = None,
) -> Result:
    """Turn a few labels and many unlabelled rows into an ordinary classifier.

    It trains an ensemble over PVPs, labels the unlabelled rows with it, and distils a student.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        settings: The ensemble's and the student's settings, as a `Pet`.
        training: How to fine-tune, as a `Training`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The student's `metrics` on any test rows, and every stage's in `details["stages"]`.

    Example:
        >>> result = pet(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> [stage["stage"] for stage in result.details["stages"]]
        ['supervised', 'generation 0', 'student']
    """
    run, options, settings = run or Run(), Model.of(model), settings or Pet()
    training, effort = training or Training(), PetEffort.at(run.effort)
    if training.method != "prompt" or training.demos:
        raise InputError("pet trains its members on prompts alone. Use train for other methods.")
    setup = _prepare(data, Prompts.of(prompts), effort)
    _check(setup, settings, effort, run.seeds[0])

    from promptkit.models.local.language_model import LanguageModel
    from promptkit.models.local.scoring import Prompted

    teacher = LanguageModel(options)
    for pvp in setup.pvps:
        Prompted(teacher, pvp).check(setup.rows)
    if settings.auxiliary_weight(effort):
        teacher.require_masked("The auxiliary loss (--mlm-weight)")
    student = replace(options, name=settings.student, chat=False) if settings.student else options
    LanguageModel(student)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)
        return _Stages(setup, draw, job, options, student, settings, training, effort).run()

    given = {**asdict(settings), "training": asdict(training)}
    return execute("pet", setup, {"model": options, "student": student}, given, run, work, effort)


def _prepare(data: DataLike, prompts: Prompts, effort: PetEffort) -> Setup:
    setup, given = read_inputs(data, prompts)
    named = prompts.pattern is not None or len(prompts.verbalizers()) > 1
    if not given and not named:
        row = setup.rows[0]
        given = [p for p in setup.task.pvps if published_id(p) is not None and has_columns(p, row)]
    return at_most(with_prompts(setup, prompts, given), prompts, effort.pet_patterns)


def _check(setup: Setup, settings: Pet, effort: PetEffort, seed: int) -> None:
    if setup.task.range:
        raise InputError("PET learns classes, and this task is a regression. Use train.")
    draw = setup.corpus.draw(seed)
    if draw.labelled:
        setup.require_labels(seed)
    needs_pool = (
        not draw.labelled or settings.generations > 1 or settings.mlm_weight or settings.student
    )
    if needs_pool and not draw.unlabelled:
        raise InputError(
            "This needs unlabelled rows. Add rows with a blank label, give --unlabeled, or leave "
            "some undrawn with --k or --total."
        )
    if settings.student and any(pvp.has_row_words for pvp in setup.pvps):
        raise InputError("A student cannot read a row's own candidates. Drop --student.")
    repetitions = (settings.repetitions or effort.repetitions) if draw.labelled else 1
    if settings.generations > 1 and len(setup.pvps) * repetitions < 2:
        raise InputError(
            "In iPET, models teach each other, so it needs two. Give another PVP or, with labelled "
            "rows, --repetitions 2."
        )


@dataclass(frozen=True)
class _Stages:
    setup: Setup
    draw: Draw
    job: Job
    model: Model
    student: Model
    settings: Pet
    training: Training
    effort: PetEffort

    @property
    def pool(self) -> list[Example]:
        return self.draw.unlabelled[: self.settings.pool or self.effort.pool]

    @property
    def test(self) -> list[Example]:
        return self.setup.with_labels(self.draw.test)

    def run(self) -> Result:
        from promptkit.methods.pet.generations import Generations
        from promptkit.training.ensemble import combine, ensemble_entries
        from promptkit.training.loading import scorer
        from promptkit.training.predictor import write_manifest

        setup, job, distils = self.setup, self.job, self._distils()
        used, saved = setup.labels_used(self.draw.labelled), scorer(job.model_folder, setup.pvps)
        home = job.folder / "members" if self.settings.keep_members else None
        home = home if distils else job.model_folder
        generations = Generations(
            setup.task,
            setup.pvps,
            self.model,
            self.draw.labelled,
            self.pool,
            [row.unlabelled() for row in self.test],
            self.settings,
            self.training,
            self.effort,
            job.trials,
            job.seed,
            home,
        ).run()
        last, weights = generations[-1], [member.weight for member in generations[-1]]
        if home:
            entries = ensemble_entries(len(last), weights)
            write_manifest(home, setup.task, {**entries, "labels_used": used})
        soft_labels = combine([member.pool for member in last], weights)
        process_group.current().lead(lambda: self._write(soft_labels))

        stages = [self._report(number, members) for number, members in enumerate(generations)]
        stages = self._baseline() + stages  # Before the student is loaded, to save memory.
        chosen: dict[str, Any] = {"patterns": list(map(pvp_to_dict, setup.pvps))}
        if distils:
            chosen["student"] = self._distil(soft_labels, used)
            collapse.check_student(setup.task, job.trials, self.pool, soft_labels, saved)
            tested = setup.tested(job.trials, self.test, saved)
            stages.append({"stage": "student", "metrics": tested.get("metrics")})
        else:
            tested = self._scored(combine([member.test for member in last], weights))
        advice = f"Raise --updates{' and --student-updates' * distils}, or try other PVPs."
        collapse.check(setup.task, job.trials, self.draw.labelled or self.pool, saved, advice)
        details = {"unlabelled_rows": len(self.pool), "stages": stages}
        return Result(used, chosen=chosen, details=details, **tested)

    def _distils(self) -> bool:
        if any(pvp.has_row_words for pvp in self.setup.pvps):
            warn("A student cannot read a row's own candidates, so the ensemble is the result.")
            return False
        if not self.pool:
            warn("There are no unlabelled rows to teach a student, so the ensemble is the result.")
        elif len(self.pool) < len(self.draw.unlabelled) and not self.settings.pool:
            warn(
                f"At this effort, pet labels {len(self.pool)} of the {len(self.draw.unlabelled)} "
                "unlabelled rows. Raise that with --pool."
            )
        return bool(self.pool)

    def _distil(self, soft_labels: np.ndarray, labels_used: int) -> dict[str, Any]:
        from promptkit.training.head import HeadPredictor
        from promptkit.training.predictor import save_predictor

        plan, folder = self.settings.student_plan(self.training, self.effort), self.job.model_folder
        answered = np.flatnonzero(~np.isnan(soft_labels[:, 0]))
        if not len(answered):
            raise InputError("The templates skip every unlabelled row, so none can be labelled.")
        if skipped := len(soft_labels) - len(answered):
            warn(f"Every template skips {skipped} unlabelled rows, so the student never sees them.")
        if (read := plan.rows_seen(len(answered))) < len(answered):
            warn(f"The student's updates read {read} of the {len(answered)} unlabelled rows.")

        def train() -> None:
            gc.collect()
            student, rows = HeadPredictor.new(self.setup.task, self.student), self.pool
            temperature, seed = self.settings.temperature, self.job.seed
            student.distil(
                [rows[n] for n in answered], soft_labels[answered], temperature, plan, seed
            )
            save_predictor(student, folder, labels_used=labels_used)

        self.job.trials.redo_if_damaged(folder, "student")
        self.job.trials.once("student", train)
        return {"model": self.student.name, **plan.summary()}

    def _baseline(self) -> list[dict[str, Any]]:
        """The student's model and updates, on the labelled rows alone."""
        from promptkit.training.head import HeadPredictor

        if not (self.settings.baseline and self.draw.labelled and self.test):
            return []
        plan = self.settings.student_plan(self.training, self.effort)

        def train() -> dict[str, np.ndarray]:
            gc.collect()
            head = HeadPredictor.new(self.setup.task, self.student)
            head.fine_tune(self.draw.labelled, plan, self.job.seed)
            return {"test": head.log_probs([row.unlabelled() for row in self.test])}

        scores = self.job.trials.once("baseline", train)["test"]
        return [{"stage": "supervised", "updates": plan.updates, "metrics": self._metrics(scores)}]

    def _report(self, number: int, members: Sequence["Member"]) -> dict[str, Any]:
        from promptkit.training.ensemble import combine

        facts = ("pattern", "seed", "weight", "rows", "updates")
        together = combine([m.test for m in members], [m.weight for m in members])
        return {
            "stage": f"generation {number}",
            "metrics": self._metrics(together),
            "members": [
                {**{fact: getattr(m, fact) for fact in facts}, "metrics": self._metrics(m.test)}
                for m in members
            ],
        }

    def _scored(self, log_probs: np.ndarray) -> dict[str, Any]:
        return self.setup.scored(self.test, log_probs) if self.test else {}

    def _metrics(self, log_probs: np.ndarray) -> dict[str, float] | None:
        with collect_warnings():  # Only the final model's skipped rows are news.
            return self._scored(log_probs).get("metrics")

    def _write(self, soft_labels: np.ndarray) -> None:
        task = self.setup.task
        lines = (
            {
                **dict(zip(task.fields, row.texts, strict=True)),
                "probabilities": dict(zip(task.labels, np.exp(scores).tolist(), strict=True)),
            }
            for row, scores in zip(self.pool, soft_labels, strict=True)
            if not np.isnan(scores).any()
        )
        files.write_text(
            self.job.folder / SOFT_LABELS_FILE, "".join(json.dumps(x) + "\n" for x in lines)
        )
