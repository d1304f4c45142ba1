"""Classifying with a PVP, and prompt fine-tuning."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptkit.data.targets import targets
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.asking import Asking, normalised, warn_shortened
from promptkit.models.backends import ask
from promptkit.models.options import Model
from promptkit.models.references import reopen_model, save_model
from promptkit.models.weights import LanguageModel, Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.calibration import bias_over_rows, content_free_log_probs
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.loop import optimise
from promptkit.training.objectives import ADAPET_RATE, Batch, ClozeLoss, prompt_loss
from promptkit.training.options import Plan
from promptkit.training.predictor import Saved, pvp_entry


@dataclass(frozen=True)
class PromptPredictor:
    task: Task
    prompted: Asking
    witnesses: Sequence[Example] = ()
    """Rows on which a subclass must agree with the template that it is saved as."""
    demos: Demonstrations | None = None
    offsets: Sequence[float] | None = None
    """Taken from each label's score, to calibrate it."""
    loss: ClozeLoss = prompt_loss
    scale: float = 1.0
    """Multiplies the calibrated scores."""
    partners: Sequence["PromptPredictor"] = ()
    """Other PVPs on the same model, whose calibrated scores are added to this one's."""

    @property
    def members(self) -> list["PromptPredictor"]:
        return [self, *self.partners]

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return self.blended([member._scores(rows) for member in self.members])

    def blended(self, scores: Iterable[np.ndarray]) -> np.ndarray:
        """Log-probabilities from each member's scores. A partner has no say where it has none."""
        first, *others = (
            member.scale * (own - np.array(member.offsets or 0.0))
            for member, own in zip(self.members, scores, strict=True)
        )
        return normalised(first + sum(np.nan_to_num(other, neginf=0) for other in others))

    def _scores(self, rows: Sequence[Example]) -> np.ndarray:
        if self.demos is None or not rows:
            return self.prompted.scores(rows, insist=True)
        sampler, draws = self.demos.sampler(self.prompted, rows), range(self.demos.draws)
        each = [self.prompted.scores(rows, sampler.context(n), insist=True) for n in draws]
        return np.mean(each, axis=0)

    def calibrated(self, rows: Sequence[Example]) -> "PromptPredictor":
        """With the prompt's bias taken out. A chat model is asked about all of the `rows`."""
        prompted = self.prompted
        if prompted.pvp.has_row_words:
            raise InputError("--calibrate needs fixed label words, and these are each row's own.")
        context = self.demos.sampler(prompted, []).context(0) if self.demos else None
        if prompted.model.options.chat:
            return replace(self, offsets=bias_over_rows(prompted, rows, context).tolist())
        like = next(row for row in rows if prompted.pvp.ask(row) is not None)
        return replace(self, offsets=content_free_log_probs(prompted, like, context).tolist())

    def fine_tune(
        self,
        rows: Sequence[Example],
        plan: Plan,
        seed: int,
        stop: Callable[[int], bool] | None = None,
    ) -> None:
        prompted, model = self.prompted, self.prompted.model
        assert isinstance(prompted, Prompted)  # A method that tunes has asked for `Tunable`.
        if label := prompted.pvp.generated_label:
            # A row of the other label does not say what should have been written.
            rows = [row for row in rows if row.label == label]
        asked = [(row, cloze) for row in rows if (cloze := prompted.cloze(row))]
        if not asked:
            raise InputError("The template skips every labelled row, so there is nothing to learn.")
        if len(asked) < len(rows):
            warn(f"The template skips {len(rows) - len(asked)} of {len(rows)} labelled rows.")
        warn_shortened(sum(cloze.shortened for _, cloze in asked), len(asked), model.max_length)
        wanted = torch.tensor(targets([row for row, _ in asked], self.task), dtype=torch.float32)

        sampler, draws = self.demos and self.demos.sampler(prompted, rows), count()
        generator = random.Random(f"objective:{seed}")

        def objective(batch: list[int]) -> Tensor:
            clozes = [asked[n][1] for n in batch]
            if sampler:
                context = sampler.context(f"update {next(draws)}")
                clozes = [prompted.cloze(asked[n][0], context) or asked[n][1] for n in batch]
            rate = plan.mask_rate or ADAPET_RATE
            return self.loss(Batch(prompted, clozes, wanted[batch], generator, rate))

        optimise(model.network_to_tune(), objective, len(asked), plan.on(len(asked)), seed, stop)

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "kind": "prompt",
            "model": save_model(self.prompted.model, folder),
            "pvp": pvp_entry(self.prompted.pvp, self.witnesses),
            "demonstrations": self.demos
            and replace(self.demos, pvp=self.prompted.pvp).save(folder),
            "offsets": self.offsets,
            "scale": self.scale,
            "partners": [
                {
                    "pvp": pvp_entry(own.prompted.pvp, own.witnesses),
                    "offsets": own.offsets,
                    "scale": own.scale,
                }
                for own in self.partners
            ],
        }

    @classmethod
    def load(
        cls, saved: Saved, shared: dict[Model, LanguageModel] | None = None
    ) -> "PromptPredictor":
        task, manifest, entries = saved.task, saved.manifest, saved.manifest.get("partners", [])
        pvps = [replace(saved, manifest=manifest | own).pvp() for own in [manifest, *entries]]
        model, shown = (
            reopen_model(manifest["model"], saved.folder, shared),
            manifest["demonstrations"],
        )
        first, *partners = (
            cls(task, ask(model, pvp), offsets=own["offsets"], scale=own.get("scale", 1.0))
            for pvp, own in zip(pvps, [manifest, *entries], strict=True)
        )
        demos = shown and Demonstrations.load(shown, task.fields, saved.folder)
        return replace(first, demos=demos, partners=partners)
