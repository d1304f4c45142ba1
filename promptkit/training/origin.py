"""How a saved classifier was made, so that once loaded it can be fitted again in the same way."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from promptkit.models.options import Model
from promptkit.models.references import absolute
from promptkit.options import Default
from promptkit.runs.folder import MODEL_FOLDER, RUN_FILE, read_record
from promptkit.training.predictor import Saved

_MODEL_OPTIONS = ("name", "dtype", "max_length", "chat", "system")
"""Never the endpoint, which the user must name again."""
_TRAIN_OPTIONS = ("updates", "learning_rate", "batch_size", "demos", "embedder", "method", "lora")


def settings_entry(settings: dict[str, Any]) -> dict[str, Any]:
    """An estimator's arguments as plain data, with any folders named from the root."""
    # A grid search sets numpy's numbers.
    entry = {key: own.item() if hasattr(own, "item") else own for key, own in settings.items()}
    if "model" in entry:
        model = Model.of(entry["model"])
        entry["model"] = _model_entry(vars(replace(model, name=absolute(model.name))))
    return {**entry, "embedder": entry["embedder"] and absolute(entry["embedder"])}


def read_origin(saved: Saved) -> dict[str, Any]:
    """The estimator's `settings` and, from `fit`, what it had `chosen` and its `estimate`.

    They are in the manifest or else in the run's record. Where neither says, `settings` is empty.
    """
    origin = saved.manifest.get("origin") or _from_run(saved.folder.resolve())
    settings = dict(origin.get("settings", {}))
    if "model" in settings:
        settings["model"] = Model(**_model_entry(settings["model"]))
    return {**origin, "settings": settings}


def _from_run(folder: Path) -> dict[str, Any]:
    # A further seed's model is in RUN/seeds/SEED.
    home = folder.parent
    further = home.parent.name == "seeds" and not (home / RUN_FILE).is_file()
    run = home.parents[1] if further else home
    record = read_record(run) if folder.name == MODEL_FOLDER else {}
    if "model" not in record.get("models", {}):
        return {}
    options, models = record["options"], record["models"]
    if "models.model.dtype" in record.get("defaults", ()):
        models["model"]["dtype"] = Model.dtype
    seed = int(home.name) if further else options["seeds"][0]
    settings = {"model": _model_entry(models["model"]), "effort": options["effort"], "seed": seed}
    if record["command"] == "train":
        settings |= {name: options[name] for name in _TRAIN_OPTIONS}
    if record["command"] != "fit" or not (results := record.get("results")):
        return {"settings": settings}
    own = next(one for one in results.get("seeds", [results]) if one["seed"] == seed)
    settings["embedder"] = models["embedder"]["name"]
    settings |= {name: options.get(name) for name in ("descriptions", "none_label")}
    facts = {"chosen": own["chosen"], "estimate": own.get("estimate")}
    return {"settings": settings, **facts, "suspects": own.get("suspects", [])}


def _model_entry(options: dict[str, Any]) -> dict[str, Any]:
    """A dtype that was left to its default stays so."""
    entry = {name: options[name] for name in _MODEL_OPTIONS if name in options}
    return {
        name: own for name, own in entry.items() if name != "dtype" or not isinstance(own, Default)
    }
