"""A fitted probe with all that it needs to answer for one new row."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from promptkit.models.references import load_model, save_model
from promptkit.models.scoring import Prompted, normalised
from promptkit.probing.contrast import Normaliser, can_state, contrast_states
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.predictor import Saved, pvp_entry

_WEIGHTS = "probe.safetensors"
_ROWS_AT_A_TIME = 2048


@dataclass(frozen=True)
class Probe:
    task: Task
    prompted: Prompted
    layer: int
    normaliser: Normaliser
    """The training pairs' statistics for this layer. New rows never change them."""
    direction: np.ndarray
    """(hidden,), already signed and scaled to give logits."""
    witnesses: Sequence[Example] = ()

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        result = np.full((len(rows), len(self.task.labels)), np.nan)
        stated = [index for index, row in enumerate(rows) if can_state(self.prompted, row)]
        for start in range(0, len(stated), _ROWS_AT_A_TIME):
            chunk = stated[start : start + _ROWS_AT_A_TIME]
            layer = slice(self.layer, self.layer + 1)
            states = contrast_states(self.prompted, [rows[index] for index in chunk], layer)
            result[chunk] = normalised(
                (self.normaliser(states)[:, :, 0] @ self.direction).astype(float)
            )
        return result

    def save(self, folder: Path) -> dict[str, Any]:
        arrays = {"direction": self.direction, **vars(self.normaliser)}
        whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        safetensors.numpy.save_file(whole, folder / _WEIGHTS)
        return {
            "kind": "probe",
            "model": save_model(self.prompted.model, folder),
            "pvp": pvp_entry(self.prompted.pvp, self.witnesses),
            "layer": self.layer,
        }

    @classmethod
    def load(cls, saved: Saved) -> "Probe":
        pvp, arrays = saved.pvp(), safetensors.numpy.load_file(saved.folder / _WEIGHTS)
        prompted = Prompted(load_model(saved.manifest["model"], saved.folder), pvp)
        normaliser = Normaliser(arrays["means"], arrays["scales"])
        return cls(saved.task, prompted, saved.manifest["layer"], normaliser, arrays["direction"])
