"""What every classifier and probe is underneath, and the folder that one is saved in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from promptkit import files, team
from promptkit.errors import InputError
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import as_template, pvp_from_dict, pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.folder import MODEL_FOLDER, RUN_FILE

FORMAT_VERSION = 1
MANIFEST = "promptkit.json"


class Predictor(Protocol):
    @property
    def task(self) -> Task: ...

    def log_probs(self, rows: Sequence[Example]) -> np.ndarray:
        """(rows, labels) in the task's order, with NaN for a row that cannot be scored."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any weights into `folder`, and return the manifest's entries, `kind` included."""


@dataclass(frozen=True)
class Saved:
    folder: Path
    manifest: dict[str, Any]
    pvps: Sequence[PVP] = ()
    """The user's own, for those that could not be saved as templates."""

    @property
    def task(self) -> Task:
        return Task.from_dict(self.manifest["task"])

    def pvp(self) -> PVP:
        entry = self.manifest["pvp"]
        if "class" not in entry:
            return pvp_from_dict(entry)
        for pvp in self.pvps:
            if (type(pvp).__name__, pvp.pattern_id) == (entry["class"], entry["pattern_id"]):
                return pvp.with_label_words(entry["label_words"])
        raise InputError(
            f"{self.folder} uses the PVP class {entry['class']} (pattern {entry['pattern_id']}), "
            f"whose code is not saved. Pass it: pvp={entry['class']}(pattern_id="
            f"{entry['pattern_id']}), or --pvps FILE.py:{entry['class']}:{entry['pattern_id']}."
        )


Loaders = Mapping[str, Callable[[Saved], Predictor]]


def pvp_entry(pvp: PVP, examples: Sequence[Example]) -> dict[str, Any]:
    if plain := as_template(pvp, examples):
        return pvp_to_dict(plain)
    # The name only lets a message say what is missing. It is never imported.
    name = type(pvp).__name__
    return {"class": name, "pattern_id": pvp.pattern_id, "label_words": pvp.label_words}


def write_manifest(folder: Path, task: Task, entries: dict[str, Any]) -> None:
    def write() -> None:
        written = sorted(path.name for path in folder.iterdir() if path.name != MANIFEST)
        manifest = {"format_version": FORMAT_VERSION, **entries, "task": task.to_dict()}
        files.write_json(folder / MANIFEST, {**manifest, "files": written})

    team.current().lead(write)


def save_predictor(predictor: Predictor, folder: Path, **extra: Any) -> None:
    """An earlier model in `folder` is replaced. Files that the user put beside it stay."""
    team.current().lead(lambda: _save(predictor, folder, extra))


def _save(predictor: Predictor, folder: Path, extra: dict[str, Any]) -> None:
    present = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or (present and MANIFEST not in present):
        raise InputError(f"{folder} is in use and holds no promptkit model. Choose another folder.")
    ours = {MANIFEST, *files.read_json(folder / MANIFEST)["files"]} if present else set()
    with files.atomic(folder.resolve()) as scratch:
        scratch.mkdir()
        write_manifest(scratch, predictor.task, {**predictor.save(scratch), **extra})
        for name in present - ours:
            (folder / name).replace(scratch / name)


def find_saved(path: str | Path, pvps: Sequence[PVP] = ()) -> Saved:
    """The classifier or probe in a model folder or a run folder. Of several seeds, the first's."""
    saved = find_any_model(path, pvps)
    if "task" not in saved.manifest:
        raise InputError(f"{path} holds a {saved.manifest.get('kind')}, which labels nothing.")
    return saved


def find_any_model(path: str | Path, pvps: Sequence[PVP] = ()) -> Saved:
    for folder in (Path(path), Path(path) / MODEL_FOLDER):
        if (folder / MANIFEST).is_file():
            return Saved(folder, files.read_versioned(folder / MANIFEST, FORMAT_VERSION), pvps)
    if (Path(path) / RUN_FILE).is_file():
        raise InputError(f"The run in {path} has saved no model. Run its command again to finish.")
    raise InputError(f"{path} is not a promptkit run folder or saved model.")


def load_predictor(saved: Saved, loaders: Loaders) -> Predictor:
    kind = saved.manifest.get("kind", "")
    if kind not in loaders:
        raise InputError(f"{saved.folder} holds a {kind}. Open it with promptkit.load.")
    try:
        return loaders[kind](saved)
    except (KeyError, FileNotFoundError) as error:
        raise InputError(f"The model in {saved.folder} is incomplete: {error}.") from error
