"""How a saved predictor refers to its model: by its own copy, or by name and revision."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from promptkit.feedback import warn
from promptkit.models import checkpoint
from promptkit.models.embedder import Embedder
from promptkit.models.language_model import LanguageModel
from promptkit.models.options import Model


def by_name(name: str) -> dict[str, str]:
    located = str(Path(name).resolve()) if Path(name).is_dir() else name
    return {"name": located, "revision": checkpoint.revision(name)}


def locate(reference: dict[str, Any], folder: Path) -> str:
    if reference["name"] is None:
        return str(folder)
    if checkpoint.revision(reference["name"]) != reference["revision"]:
        warn(f"{reference['name']} has changed since this was saved, so predictions may differ.")
    return reference["name"]


def save_model(model: LanguageModel, folder: Path, copy: bool = False) -> dict[str, Any]:
    """Weights that were never changed are copied only on request."""
    options = {**asdict(model.options), "max_length": model.max_length}
    del options["device_map"]  # Placement belongs to the machine.
    if copy or model.tuned:
        model.save(folder)
        return {**options, "name": None}
    return {**options, **by_name(model.name)}


def saved_options(reference: dict[str, Any], folder: Path) -> Model:
    options = {key: reference[key] for key in ("dtype", "max_length", "chat")}
    return Model(locate(reference, folder), **options)


def load_model(reference: dict[str, Any], folder: Path) -> LanguageModel:
    model = LanguageModel(saved_options(reference, folder))
    model.tuned = reference["name"] is None
    return model


def save_embedder(embedder: Embedder) -> dict[str, Any]:
    return {**by_name(embedder.name), "max_length": embedder.max_length}


def load_embedder(reference: dict[str, Any]) -> Embedder:
    return Embedder(locate(reference, Path()), reference["max_length"])
