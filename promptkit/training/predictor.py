"""The interface of every classifier and probe, and the folder that one is saved in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from promptkit import files, process_group
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import as_template, pvp_to_dict, pvps_from_dict
from promptkit.prompts.task import Task
from promptkit.runs import model_folder, outputs
from promptkit.runs.folder import MODEL_FOLDER, is_run, read_record, rebuild_advice
from promptkit.runs.model_folder import MANIFEST
from promptkit.training.labels_used import LabelsUsed


class Predictor(Protocol):
    @property
    def task(self) -> Task: ...

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        """(rows, labels) in the task's order, with NaN for a row that cannot be scored.

        In a task with several labels a row, each label's probability stands alone.
        """

    def save(self, folder: Path) -> Mapping[str, Any]:
        """Write any weights into `folder`, and return the manifest's entries, `kind` included."""


@runtime_checkable
class Explains(Protocol):
    """A predictor that can also say why it gave an answer."""

    def with_evidence(self, rows: Sequence[Example]) -> np.ndarray:
        """`log_probs`, followed by columns that only `explain` reads."""

    def explain(
        self, row: Example, evidence: np.ndarray, excerpts: Mapping[str, str]
    ) -> JsonObject:
        """The entries to add to the row's prediction.

        `excerpts` has the start of each labelled row in the file being predicted, by fingerprint.
        """


@dataclass(frozen=True)
class Saved:
    """A saved model's folder, with its parsed manifest."""

    folder: Path
    manifest: JsonObject
    pvps: Sequence[PVP] = ()
    """PVP subclasses that the user passed in, since their code is not saved."""

    @property
    def task(self) -> Task:
        return Task.from_dict(self.manifest["task"])

    @property
    def used(self) -> LabelsUsed:
        return LabelsUsed.saved_in(self.folder)

    def calls_per_row(self) -> int:
        """The requests to a served model that labelling one row takes, over any members."""
        manifests = map(files.read_json, self.folder.rglob(MANIFEST))
        served = [entry for entry in manifests if (entry.get("model") or {}).get("endpoint")]
        draws = sum((entry.get("demonstrations") or {}).get("draws", 1) for entry in served)
        return draws + sum(len(entry.get("partners", ())) for entry in served)

    def pvp(self) -> PVP:
        entry = self.manifest["pvp"]
        if "class" not in entry:
            return pvps_from_dict({**self.manifest, "pvps": [entry]})[0]
        for pvp in self.pvps:
            if (type(pvp).__name__, pvp.pattern_id) == (entry["class"], entry["pattern_id"]):
                return pvp.with_label_words(entry["label_words"])
        raise InputError(
            f"{self.folder} uses the PVP class {entry['class']} (pattern {entry['pattern_id']}), "
            f"whose code is not saved. Pass it: pvp={entry['class']}(pattern_id="
            f"{entry['pattern_id']}), or --pvps FILE.py:{entry['class']}:{entry['pattern_id']}."
        )


Loaders = Mapping[str, Callable[[Saved], Predictor]]


def pvp_entry(pvp: PVP, examples: Sequence[Example]) -> JsonObject:
    """The PVP as a template, if one renders the same on the `examples`, or else its class name."""
    if template := as_template(pvp, examples):
        return pvp_to_dict(template)
    # The name only lets a message say what is missing. It is never imported.
    name = type(pvp).__name__
    return {"class": name, "pattern_id": pvp.pattern_id, "label_words": pvp.label_words}


def write_manifest(folder: Path, task: Task, entries: Mapping[str, Any]) -> None:
    manifest = {**entries, "task": task.to_dict()}
    process_group.current().lead(lambda: model_folder.write_manifest(folder, manifest))


def save_predictor(
    predictor: Predictor, folder: Path, used: LabelsUsed | None = None, /, **extra: Any
) -> None:
    """Save a model with a record of the labelled rows it `used`, and any `extra` manifest entries.

    An earlier model in `folder` is replaced. Files that the user put beside it stay.
    """
    extra = {**(used.entries() if used else {}), **extra}

    def save() -> None:
        with model_folder.replacing(folder) as scratch:
            write_manifest(scratch, predictor.task, {**predictor.save(scratch), **extra})

    process_group.current().lead(save)


def find_saved(path: str | Path, pvps: Sequence[PVP] = ()) -> Saved:
    """The classifier or probe in a model folder or a run folder. Of several seeds, the first's."""
    return as_classifier(find_any_model(path), path, pvps)


def as_classifier(saved: Saved, path: str | Path, pvps: Sequence[PVP] = ()) -> Saved:
    """The model that was found at `path`, with the user's PVPs. Any other kind is refused."""
    if "answer_task" in saved.manifest:
        raise InputError(f"{path} holds a chat prompt, not a classifier. Use predict or evaluate.")
    if "task" not in saved.manifest:
        raise InputError(f"{path} holds a {saved.manifest.get('kind')}, which labels nothing.")
    return replace(saved, pvps=pvps)


def find_any_model(path: str | Path, pvps: Sequence[PVP] = ()) -> Saved:
    """The model in a model folder or a run folder, once its files are known to be whole."""
    path = files.as_path(path)
    for folder in (path, path / MODEL_FOLDER):
        if not (damaged := model_folder.first_damaged_file(folder)):
            return Saved(folder, model_folder.read_manifest(folder), pvps)
        if (folder / MANIFEST).is_file():
            break
    else:
        damaged = (path / MODEL_FOLDER if (path / MODEL_FOLDER).is_dir() else path) / MANIFEST
    # A later seed's ensemble member lies four folders below its run.
    run = next(filter(is_run, [path, *path.resolve().parents[:4]]), None)
    if run == path and not outputs.saves_model(record := read_record(run)):
        raise InputError(f"{path} holds a run of {record['command']}, which saves no model.")
    if run == path and not (path / MODEL_FOLDER).exists():
        raise InputError(f"The run in {path} has saved no model. {rebuild_advice(run)}")
    if run and (run == path or {MODEL_FOLDER, "members"} & set(damaged.resolve().parts)):
        raise InputError(f"{damaged} is missing or damaged. {rebuild_advice(run)}")
    if (folder / MANIFEST).is_file():
        raise InputError(f"{damaged} is missing or damaged. Save the model again, or copy it anew.")
    raise InputError(f"{path} is not a promptkit run folder or saved model.")


def load_predictor(saved: Saved, loaders: Loaders) -> Predictor:
    kind = saved.manifest.get("kind", "")
    if kind not in loaders:
        raise InputError(f"{saved.folder} holds a {kind}. Open it with promptkit.load.")
    try:
        return loaders[kind](saved)
    except (KeyError, FileNotFoundError) as error:
        raise InputError(f"The model in {saved.folder} is incomplete: {error}.") from error
