"""Continued masked-LM training on the task's text (Gururangan et al., 2020)."""

import random
from dataclasses import replace

from torch import Tensor

from promptkit import process_group
from promptkit.data.corpus import Draw
from promptkit.methods.shared.execution import Job
from promptkit.models.options import Model
from promptkit.models.weights import LanguageModel
from promptkit.prompts.parts import Text
from promptkit.runs import model_folder
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.loop import optimise
from promptkit.training.objectives import masked_lm_loss
from promptkit.training.options import Training, TrainingEffort

FOLDER = "pretrained"


def check(options: Model) -> None:
    LanguageModel(options).require_masked("--pretrain")


def pretrained(
    options: Model, updates: int, training: Training, effort: TrainingEffort, draw: Draw, job: Job
) -> Model:
    """Train on the labelled and unlabelled texts, never the test rows. Return the saved model."""
    folder, rows = job.folder / FOLDER, [*draw.labelled, *draw.unlabelled]
    inherited = LabelsUsed.of([], models=[options.name])

    def train() -> None:
        model, generator = LanguageModel(options), random.Random(f"pretraining:{job.seed}")

        def objective(batch: list[int]) -> Tensor:
            clozes = (model.encoder.cloze([Text(rows[n].text, True)], []) for n in batch)
            return masked_lm_loss(model, [cloze.filled(()) for cloze in clozes], generator)

        plan = replace(training, updates=updates, learning_rate=None).plan(effort, len(rows))
        optimise(model.network_to_tune(), objective, len(rows), plan, job.seed)
        with model_folder.replacing(folder) as scratch:
            model.save(scratch)
            model_folder.write_manifest(scratch, {"kind": FOLDER, **inherited.entries()})

    job.trials.redo_if_damaged(folder, "pretraining")
    job.trials.once("pretraining", lambda: process_group.current().lead(train))
    return replace(options, name=folder)
