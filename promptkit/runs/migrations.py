"""Reading what earlier releases stored. Each function says which format it reads.

run.json has always had format 1, so its older forms are told by the keys that they lack.
"""

import json
from pathlib import Path

from promptkit.json_types import JsonObject, JsonValue
from promptkit.runs.record import RunRecord

_CHANGED_DEFAULTS_OF_0_1_0 = {"dtype": "float32", "side": "encoder", "normalisation": "paper"}
_DEFAULT_SCORER_OF_0_1_0 = "the sigmoid of 'toxicity'"


def was_default_in_0_1_0(record: RunRecord, name: str, value: JsonValue) -> bool:
    """run.json of 0.1.0, which lists no `defaults`: whether an option had its default value."""
    if name.startswith("scorer."):
        return _DEFAULT_SCORER_OF_0_1_0 in json.dumps(record.get("scorer"))
    return value in (None, _CHANGED_DEFAULTS_OF_0_1_0.get(name.rpartition(".")[2]))


def versioned_amounts(record: RunRecord) -> JsonObject:
    """run.json of 0.1.0, whose `amounts` have no `version`: every method was then at 1."""
    return {"version": 1, **record.get("amounts", {})}


def is_recorded_call_cap(name: str) -> bool:
    """run.json of format 1 may hold `max_calls`, which is no longer part of a run's identity."""
    return name.endswith(".max_calls")


def detox_files(folder: Path, manifest: JsonObject) -> list[str]:
    """Saved-model format 1: the files of a detox model, the one kind whose manifest lists none."""
    if manifest.get("model", {}).get("name", "") is not None:  # It names a base model.
        return ["detox.safetensors"]
    weights = [path.name for path in folder.glob("model*.safetensors")] or ["model.safetensors"]
    return ["detox.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", *weights]
