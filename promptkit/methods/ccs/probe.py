"""A fitted probe with all that it needs to answer for one new row."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.lazy import in_blocks
from promptkit.methods.ccs import baselines, verdict
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.methods.ccs.reader import Reader, contrast_set, stated_rows
from promptkit.models.asking import normalised
from promptkit.models.options import Tap
from promptkit.models.references import reopen_model, save_model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.training.labels_used import fingerprint
from promptkit.training.predictor import Saved, pvp_entry

WEIGHTS = "probe.safetensors"

_ROWS_AT_A_TIME = 2048
_OPTIONAL_ENTRIES = ("found", "medians", "supervised_on")


def save_arrays(
    folder: Path, normalisers: Normalisers, readout: Readout, controls: Sequence["Control"] = ()
) -> None:
    arrays = normalisers.arrays() | readout.arrays()
    for number, control in enumerate(controls):
        for name, array in (control.normalisers.arrays() | control.readout.arrays()).items():
            arrays[f"control-{number}/{name}"] = array
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    safetensors.numpy.save_file(contiguous, folder / WEIGHTS)


def load_arrays(folder: Path, normalisation: str, prefix: str = "") -> tuple[Normalisers, Readout]:
    """The probe's arrays or, with a `prefix` such as control-0, a control's."""
    stored = safetensors.numpy.load_file(folder / WEIGHTS)
    keys = [key for key in stored if key.rpartition("/")[0] == prefix]
    arrays = {key.rpartition("/")[2]: stored[key] for key in keys}
    readout = Readout(**{f.name: arrays.pop(f.name) for f in fields(Readout) if f.name in arrays})
    return Normalisers.from_arrays(normalisation, arrays), readout


class Control(NamedTuple):
    """A probe that the chosen one is compared with. It reads the same template, at any layer."""

    name: str
    layer: int
    normalisers: Normalisers
    readout: Readout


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
    found: bool | None = None
    """Whether it beat chance. It refuses to answer if not, and answers if that is unknown."""
    controls: Sequence[Control] = ()
    medians: Sequence[float] = ()
    """What calibrates the model's zero-shot scores, if it has any."""
    supervised_on: Sequence[str] = ()
    """A fingerprint of each row whose label the supervised control learnt."""

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        if self.found is False:
            raise InputError(verdict.REFUSAL)
        log_probs = np.full((len(rows), len(self.task.labels)), np.nan)
        if stated := [index for index, row in enumerate(rows) if contrast_set(self.pvp, row)]:
            (scores,) = self._scores([self._as_control], [rows[index] for index in stated])
            log_probs[stated] = normalised(scores[:, 0].astype(float))
        return log_probs

    def against_controls(self, rows: Sequence[Example], seed: int) -> JsonObject:
        """A result's `controls` and `details`, on those of the rows that have labels."""
        if not (labelled := [row for row in stated_rows(self.pvp, rows) if row.label is not None]):
            return {}
        gold = np.array([self.task.labels.index(row.label) for row in labelled])
        rows, controls = [row.unlabelled() for row in labelled], self.controls
        if not controls:
            warn("This probe was saved without its controls. To have them, run ccs again.")
        if {fingerprint(row.text) for row in rows}.intersection(self.supervised_on):
            warn("There is no supervised control: it learnt the labels of some of these rows.")
            controls = [control for control in controls if control.name != "supervised"]
        scores, *others = self._scores([self._as_control, *controls], rows)
        named = list(zip((control.name for control in controls), others, strict=True))
        if self.medians:
            plain = self.reader.zero_shot([self.pvp], rows)
            named += [("zero_shot", plain), ("zero_shot_calibrated", plain - self.medians)]
        details = baselines.against_chance(scores, gold, seed, "labels")
        details["control_labels_used"] = {"supervised": len(self.supervised_on)}
        return {"controls": baselines.accuracies(named, gold), "details": details}

    @property
    def _as_control(self) -> Control:
        return Control("probe", self.reader.layers[0], self.normalisers, self.readout)

    def _scores(self, probes: Sequence[Control], rows: Sequence[Example]) -> np.ndarray:
        """(probes, rows, 1, labels) logits, from one pass of the model."""
        reader, blocks = replace(self.reader, layer_numbers=[probe.layer for probe in probes]), []
        for block in in_blocks(rows, _ROWS_AT_A_TIME // len(reader.layers)):
            by_layer = reader.states([self.pvp], block)[:, None]
            states = dict(zip(reader.layers, by_layer, strict=True))
            blocks.append([p.readout.scores(p.normalisers(states[p.layer]))[0] for p in probes])
        return np.concatenate(blocks, axis=1)

    def save(self, folder: Path) -> JsonObject:
        save_arrays(folder, self.normalisers, self.readout, self.controls)
        return {
            "kind": "probe",
            "model": save_model(self.reader.model, folder),
            "pvp": pvp_entry(self.pvp, self.sample_rows),
            "layer": self.reader.layers[0],
            "tap": asdict(self.reader.tap),
            "normalisation": self.normalisers.kind,
            "controls": [(control.name, control.layer) for control in self.controls],
            **{name: getattr(self, name) for name in _OPTIONAL_ENTRIES},
        }

    @classmethod
    def load(cls, saved: Saved) -> "Probe":
        pvp, manifest, kind = saved.pvp(), saved.manifest, saved.manifest["normalisation"]
        model = reopen_model(manifest["model"], saved.folder)
        reader = Reader(model, Tap(**manifest["tap"]), [manifest["layer"]])
        controls = [
            Control(name, layer, *load_arrays(saved.folder, kind, f"control-{number}"))
            for number, (name, layer) in enumerate(manifest.get("controls", ()))
        ]
        entries = {name: manifest[name] for name in _OPTIONAL_ENTRIES if name in manifest}
        arrays = load_arrays(saved.folder, kind)
        return cls(saved.task, reader, pvp, *arrays, controls=controls, **entries)
