"""How a saved classifier was made, so that once loaded it can be fitted again in the same way."""

from pathlib import Path
from typing import TypedDict

from promptkit.json_types import JsonObject
from promptkit.models.options import Model
from promptkit.models.references import absolute
from promptkit.options import Default
from promptkit.runs.folder import MODEL_FOLDER, RUN_FILE, read_record
from promptkit.training.predictor import Saved

_MODEL_OPTIONS = ("name", "dtype", "max_length", "chat", "system")
"""The endpoint is never saved, since the user must name it again."""
_TRAIN_OPTIONS = ("updates", "learning_rate", "batch_size", "demos", "embedder", "method", "lora")


class Origin(TypedDict, total=False):
    settings: JsonObject
    """The estimator's arguments. The other entries are only from `fit`."""
    chosen: JsonObject
    estimate: JsonObject | None
    suspects: list[JsonObject]


def settings_entry(settings: JsonObject) -> JsonObject:
    """An estimator's arguments as plain data, with any folders named from the root."""
    # A grid search sets numpy's numbers.
    entry = {key: arg.item() if hasattr(arg, "item") else arg for key, arg in settings.items()}
    if "model" in entry:
        model = Model.of(entry["model"])
        entry["model"] = _model_entry(vars(model) | {"name": absolute(model.name)})
    return {**entry, "embedder": entry["embedder"] and absolute(entry["embedder"])}


def read_origin(saved: Saved) -> Origin:
    """From the manifest, or else from the run's record. With neither, `settings` is empty."""
    origin: Origin = saved.manifest.get("origin") or _from_run(saved.folder.resolve())
    settings = dict(origin.get("settings", {}))
    if "model" in settings:
        settings["model"] = Model(**_model_entry(settings["model"]))
    return {**origin, "settings": settings}


def _from_run(folder: Path) -> Origin:
    # A later seed's model is in RUN/seeds/SEED.
    parent = folder.parent
    is_later_seed = parent.parent.name == "seeds" and not (parent / RUN_FILE).is_file()
    run = parent.parents[1] if is_later_seed else parent
    record = read_record(run) if folder.name == MODEL_FOLDER else {}
    if "model" not in record.get("models", {}):
        return {}
    options, models = record["options"], record["models"]
    if "models.model.dtype" in record.get("defaults", ()):
        models["model"]["dtype"] = Model.dtype
    seed = int(parent.name) if is_later_seed else options["seeds"][0]
    model = _model_entry({**models["model"]})
    settings = {"model": model, "effort": options["effort"], "seed": seed}
    if record["command"] == "train":
        settings |= {name: options[name] for name in _TRAIN_OPTIONS}
    if record["command"] != "fit" or not (results := record.get("results")):
        return {"settings": settings}
    result = next(entry for entry in results.get("seeds", [results]) if entry["seed"] == seed)
    settings["embedder"] = models["embedder"]["name"]
    settings |= {name: options.get(name) for name in ("descriptions", "none_label")}
    chosen, estimate = result["chosen"], result.get("estimate")
    suspects = result.get("suspects", [])
    return {"settings": settings, "chosen": chosen, "estimate": estimate, "suspects": suspects}


def _model_entry(options: JsonObject) -> JsonObject:
    """The options that are saved. A dtype that the user did not choose is left out."""
    left_out = "dtype" if isinstance(options.get("dtype"), Default) else None
    return {name: options[name] for name in _MODEL_OPTIONS if name in options and name != left_out}
