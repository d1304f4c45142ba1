"""Classifying with a PVP, and prompt fine-tuning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.models.asking import Asking, normalised
from promptkit.models.backends import ask
from promptkit.models.capabilities import ScoresSlots, is_local
from promptkit.models.options import Model
from promptkit.models.references import reopen_scorer, save_model
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.calibration import bias_over_rows, content_free_log_probs
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.options import Plan, Stop
from promptkit.training.predictor import Saved, pvp_entry

if TYPE_CHECKING:
    from promptkit.training.objectives import ClozeLoss


@dataclass(frozen=True)
class PromptPredictor:
    task: Task
    prompted: Asking
    sample_rows: Sequence[Example] = ()
    """Rows on which a PVP subclass must agree with a template, to be saved as that template."""
    demos: Demonstrations | None = None
    offsets: Sequence[float] | None = None
    """Subtracted from each label's score, to calibrate it."""
    loss: "ClozeLoss | None" = None
    """What `fine_tune` minimises. By default, `prompt_loss`."""
    scale: float = 1.0
    """Multiplies the calibrated scores."""
    partners: Sequence["PromptPredictor"] = ()
    """Other PVPs on the same model, whose calibrated scores are added to this one's."""

    @property
    def members(self) -> list["PromptPredictor"]:
        return [self, *self.partners]

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        return self.blend([member._scores(rows) for member in self.members])

    def blend(self, scores: Iterable[np.ndarray]) -> np.ndarray:
        """Log-probabilities from each member's scores. A partner's missing score counts as 0."""
        first, *others = (
            member.scale * (member_scores - np.array(member.offsets or 0.0))
            for member, member_scores in zip(self.members, scores, strict=True)
        )
        return normalised(first + sum(np.nan_to_num(other, neginf=0) for other in others))

    def _scores(self, rows: Sequence[Example]) -> np.ndarray:
        if self.demos is None or not rows:
            return self.prompted.scores(rows, insist=True)
        sampler, draws = self.demos.sampler(self.prompted, rows), range(self.demos.draws)
        by_draw = [self.prompted.scores(rows, sampler.context(n), insist=True) for n in draws]
        return np.mean(by_draw, axis=0)

    def calibrated(self, rows: Sequence[Example]) -> "PromptPredictor":
        """With the prompt's bias taken out. A chat model is asked about all of the `rows`."""
        prompted = self.prompted
        if prompted.pvp.has_row_words:
            raise InputError("--calibrate needs fixed label words, and these differ by row.")
        context = self.demos.sampler(prompted, []).context(0) if self.demos else None
        if prompted.model.options.chat:
            return replace(self, offsets=bias_over_rows(prompted, rows, context).tolist())
        sample_row = next(row for row in rows if prompted.pvp.ask(row) is not None)
        return replace(self, offsets=content_free_log_probs(prompted, sample_row, context).tolist())

    def fine_tune(self, rows: Sequence[Example], plan: Plan, seed: int, stop: Stop = None) -> None:
        from promptkit.training.loop import optimise  # These load torch.
        from promptkit.training.objectives import cloze_objective

        model = self.prompted.model
        assert is_local(model)  # A method that tunes has asked for `Tunable`.
        objective, row_count = cloze_objective(self, rows, plan, seed)
        optimise(
            model.network_to_tune(), objective, row_count, plan.capped_to(row_count), seed, stop
        )

    def save(self, folder: Path) -> JsonObject:
        pvp = self.prompted.pvp
        return {
            "kind": "prompt",
            "model": save_model(self.prompted.model, folder),
            "pvp": self._pvp_entry(),
            "demonstrations": replace(self.demos, pvp=pvp).save(folder) if self.demos else None,
            "offsets": self.offsets,
            "scale": self.scale,
            "partners": [
                {"pvp": partner._pvp_entry(), "offsets": partner.offsets, "scale": partner.scale}
                for partner in self.partners
            ],
        }

    def _pvp_entry(self) -> JsonObject:
        return pvp_entry(self.prompted.pvp, self.sample_rows)

    @classmethod
    def load(
        cls, saved: Saved, shared: dict[Model, ScoresSlots] | None = None
    ) -> "PromptPredictor":
        task, manifest = saved.task, saved.manifest
        members = [manifest, *manifest["partners"]]
        pvps = [replace(saved, manifest=manifest | member).pvp() for member in members]
        model = reopen_scorer(manifest["model"], saved.folder, shared)
        first, *partners = (
            cls(task, ask(model, pvp), offsets=member["offsets"], scale=member["scale"])
            for pvp, member in zip(pvps, members, strict=True)
        )
        entry = manifest["demonstrations"]
        demos = Demonstrations.load(entry, task.fields, saved.folder) if entry else None
        return replace(first, demos=demos, partners=partners)
