"""One seed of PET: the ensembles, their soft labels, the student and the supervised baseline."""

import gc
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from promptkit import files, process_group
from promptkit.data.targets import targets
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings, warn
from promptkit.json_types import JsonObject
from promptkit.methods.pet.generations import Generations, Member
from promptkit.methods.shared import collapse
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.models.weights import Prompted
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.folder import SOFT_LABELS_FILE
from promptkit.runs.results import Result
from promptkit.selection.stacking import spread_of
from promptkit.training.ensemble import combine, ensemble_entries
from promptkit.training.head import HeadPredictor
from promptkit.training.loading import scorer
from promptkit.training.predictor import save_predictor, write_manifest

_LOGIT_SPREAD = 4.0
"""The spread that the ensemble's logits are scaled to, before a head is fitted to them."""


def check_models(setup: Setup, model: Model, student: Model, auxiliary_loss: bool) -> None:
    """Refuse a model that cannot be opened or cannot take the PVPs, before any weights load."""
    teacher = open_model(model, Tunable, "pet")
    for pvp in setup.pvps:
        Prompted(teacher, pvp).check(setup.rows)
    if auxiliary_loss:
        teacher.require_masked("The auxiliary loss (--mlm-weight)")
    open_model(student, Tunable, "pet")


@dataclass(frozen=True)
class Stages(Generations):
    """The generations of ensembles, and then the student that learns from the last of them."""

    student: Model

    def run(self) -> Result:
        setup, job, distils = self.setup, self.job, self._can_distil()
        score = scorer(job.model_folder, setup.pvps)
        ensemble_folder = job.folder / "members" if self.settings.keep_members else None
        ensemble_folder = ensemble_folder if distils else job.model_folder
        generations = self.ensembles(ensemble_folder)
        last, weights = generations[-1], [member.weight for member in generations[-1]]
        if ensemble_folder:
            entries = ensemble_entries(len(last), weights) | setup.used.entries()
            write_manifest(ensemble_folder, setup.task, entries)
        soft_labels = combine([member.pool for member in last], weights)
        process_group.current().lead(lambda: self._write_soft_labels(soft_labels))

        stages = [self._report(number, members) for number, members in enumerate(generations)]
        stages = self._baseline() + stages  # Before the student is loaded, to save memory.
        chosen: JsonObject = {"patterns": list(map(pvp_to_dict, setup.pvps))}
        if distils:
            chosen["student"] = self._distil(soft_labels)
            collapse.check_student(setup.task, job.trials, self.pool, soft_labels, score)
            test_scores = setup.tested(job.trials, self.draw.test, score)
            stages.append({"stage": "student", "metrics": test_scores.get("metrics")})
        else:
            test_scores = self._scored(combine([member.test for member in last], weights))
        advice = f"Raise --updates{' and --student-updates' if distils else ''}, or try other PVPs."
        collapse.check(setup.task, job.trials, self.draw.labelled or self.pool, score, advice)
        details = {"unlabelled_rows": len(self.pool), "stages": stages}
        return Result(setup.used.count, chosen=chosen, details=details, **test_scores)

    def _can_distil(self) -> bool:
        """Whether a student can be trained. If not, a warning says why."""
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

    def _distil(self, soft_labels: np.ndarray) -> JsonObject:
        plan, folder = self.settings.student_plan(self.training, self.effort), self.job.model_folder
        temperature = self.settings.temperature
        answered = np.flatnonzero(~np.isnan(soft_labels[:, 0]))
        if not len(answered):
            raise InputError("The templates skip every unlabelled row, so none can be labelled.")
        if skipped := len(soft_labels) - len(answered):
            warn(f"Every template skips {skipped} unlabelled rows, so the student never sees them.")
        if (rows_seen := plan.rows_seen(len(answered))) < len(answered):
            warn(f"The student's updates read {rows_seen} of the {len(answered)} unlabelled rows.")

        def train() -> None:
            gc.collect()
            student = HeadPredictor.new(self.setup.task, self.student)
            rows, logits = [self.pool[n] for n in answered], soft_labels[answered]
            if self._fits_head_first:
                # Members that learnt many classes in few updates are underconfident.
                scaled = logits * _LOGIT_SPREAD / (spread_of(logits) + 1e-9)
                soft, labelled = softmax(scaled / temperature, axis=1), self.draw.labelled
                probabilities = np.concatenate([soft, targets(labelled, student.task)])
                student.learn_from(rows + labelled, probabilities, plan, self.job.seed)
            else:
                student.distil(rows, logits, temperature, plan, self.job.seed)
            save_predictor(student, folder, self.setup.used)

        self.job.trials.redo_if_damaged(folder, "student")
        self.job.trials.once("student", train)
        return {"model": self.student.name, **plan.summary()}

    @property
    def _fits_head_first(self) -> bool:
        return self.settings.fits_head_first(len(self.setup.task.classes), self.effort)

    def _baseline(self) -> list[JsonObject]:
        """The report of a classifier trained as the student is, on the labelled rows alone."""
        if not (self.settings.baseline and self.draw.labelled and self.draw.test):
            return []
        plan, rows = self.settings.student_plan(self.training, self.effort), self.draw.labelled

        def train() -> dict[str, np.ndarray]:
            gc.collect()
            head = HeadPredictor.new(self.setup.task, self.student)
            if self._fits_head_first:
                head.learn_from(rows, targets(rows, head.task), plan, self.job.seed)
            else:
                head.fine_tune(rows, plan, self.job.seed)
            return {"test": head.log_probs(self.blind_test)}

        scores = self.job.trials.once("baseline", train)["test"]
        return [{"stage": "supervised", "updates": plan.updates, "metrics": self._metrics(scores)}]

    def _report(self, number: int, members: Sequence[Member]) -> JsonObject:
        fields = ("pattern", "seed", "weight", "rows", "updates")
        log_probs = combine([m.test for m in members], [m.weight for m in members])
        return {
            "stage": f"generation {number}",
            "metrics": self._metrics(log_probs),
            "members": [
                {**{field: getattr(m, field) for field in fields}, "metrics": self._metrics(m.test)}
                for m in members
            ],
        }

    def _scored(self, log_probs: np.ndarray) -> TestFields:
        return self.setup.scored(self.draw.test, log_probs) if self.draw.test else {}

    def _metrics(self, log_probs: np.ndarray) -> dict[str, float] | None:
        with collect_warnings():  # Warn of skipped rows only for the final model.
            return self._scored(log_probs).get("metrics")

    def _write_soft_labels(self, soft_labels: np.ndarray) -> None:
        task = self.setup.task
        lines = (
            {
                **dict(zip(task.fields, row.texts, strict=True)),
                "probabilities": dict(zip(task.labels, np.exp(scores).tolist(), strict=True)),
            }
            for row, scores in zip(self.pool, soft_labels, strict=True)
            if not np.isnan(scores).any()
        )
        text = "".join(json.dumps(line) + "\n" for line in lines)
        files.write_text(self.job.folder / SOFT_LABELS_FILE, text)
