"""A fitted probe with all that it needs to answer for one new row."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import safetensors.numpy

from promptkit.json_types import JsonObject
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.reader import Reader, contrast_set
from promptkit.models.asking import normalised
from promptkit.models.options import Tap
from promptkit.models.references import reopen_model, save_model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.training.predictor import Saved, pvp_entry

WEIGHTS = "probe.safetensors"

_ROWS_AT_A_TIME = 2048


def save_arrays(folder: Path, normalisers: Normalisers, readout: Readout) -> None:
    arrays = normalisers.arrays() | readout.arrays()
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    safetensors.numpy.save_file(contiguous, folder / WEIGHTS)


def load_arrays(folder: Path, normalisation: str) -> tuple[Normalisers, Readout]:
    arrays = safetensors.numpy.load_file(folder / WEIGHTS)
    readout = Readout(**{f.name: arrays.pop(f.name) for f in fields(Readout) if f.name in arrays})
    return Normalisers.from_arrays(normalisation, arrays), readout


@dataclass(frozen=True)
class Probe:
    """The predictor that `ccs` saves: one template, one layer and a signed direction."""

    task: Task
    reader: Reader
    pvp: PVP
    normalisers: Normalisers
    """Fitted on the training pairs. New rows never change them."""
    readout: Readout
    """Already signed and scaled to give logits."""
    sample_rows: Sequence[Example] = ()
    """Rows on which `save` checks that a PVP class can be written as a template."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        log_probs = np.full((len(rows), len(self.task.labels)), np.nan)
        stated = [index for index, row in enumerate(rows) if contrast_set(self.pvp, row)]
        for start in range(0, len(stated), _ROWS_AT_A_TIME):
            chunk = stated[start : start + _ROWS_AT_A_TIME]
            states = self.reader.states([self.pvp], [rows[index] for index in chunk])
            scores = self.readout.scores(self.normalisers(states))
            log_probs[chunk] = normalised(scores[0, :, 0].astype(float))
        return log_probs

    def save(self, folder: Path) -> JsonObject:
        save_arrays(folder, self.normalisers, self.readout)
        return {
            "kind": "probe",
            "model": save_model(self.reader.model, folder),
            "pvp": pvp_entry(self.pvp, self.sample_rows),
            "layer": self.reader.layers[0],
            "tap": asdict(self.reader.tap),
            "normalisation": self.normalisers.kind,
        }

    @classmethod
    def load(cls, saved: Saved) -> "Probe":
        pvp, manifest = saved.pvp(), saved.manifest
        model = reopen_model(manifest["model"], saved.folder)
        reader = Reader(model, Tap(**manifest["tap"]), [manifest["layer"]])
        return cls(saved.task, reader, pvp, *load_arrays(saved.folder, manifest["normalisation"]))
