"""Reading what earlier releases stored. Each function says which format it reads.

run.json has always had format 1, so its older forms are told by the keys that they lack.

These places also read older data. They need a model or `data`, or lie in a lower layer:
- `models.references._open_saved`: a chat model of 0.1.0, with no `chat_frame` or reply settings.
- `models.references.locate`: a folder with no `checksum`, which is checked by its revision.
- `training.labels_used.fingerprints_of`: how rows were hashed before saved-model format 4.
- `prompts.winners.read_winner`: a search whose winner is in its saved model alone.
- `prompts.sources.read_pvps`: a search's pvps.yaml with no `labels_behind`.
- `prompts.labels.LabelSet`: classes of 0.1.0 that are named like lists.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from promptkit import files
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts.example import Example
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


def upgraded_manifest(manifest: JsonObject) -> JsonObject:
    """Saved-model format 1, which had no blends of PVPs, served models or system prompts."""
    if manifest["kind"] == "prompt":
        manifest = {"partners": [], "scale": 1.0, **manifest}
    if isinstance(model := manifest.get("model"), dict):
        manifest["model"] = model | {key: model.get(key) for key in ("endpoint", "system")}
    return manifest


def embedder_prefix(reference: JsonObject) -> str:
    """An embedder's entry with no `prefix`, from when nothing was written before a text."""
    return reference.get("prefix", "")


def demonstration_fingerprints(entry: JsonObject) -> list[str]:
    """Demonstrations before format 4 have none, nor any embeddings: their rows were saved whole."""
    return [row["fingerprint"] for row in entry["pool"] if "fingerprint" in row]


def export_digests(manifest: JsonObject) -> Mapping[str, str | None]:
    """An export whose manifest has no `sha256`: its README may have been edited."""
    return manifest.get("sha256", {"README.md": None})


def upgraded_memory(folder: Path, fingerprint: Callable[[str], str]) -> JsonObject:
    """`fit`'s memory.json, whose rows before format 4 had an excerpt in place of a fingerprint."""
    memory = files.read_json(folder / "memory.json")
    for row in memory["rows"]:
        if "text" in row:
            row["fingerprint"] = fingerprint(row.pop("text"))
    return memory


def labelled_rows(folder: Path, fingerprint: Callable[[str], str]) -> Iterator[str]:
    """A model before format 4, with no `labelled_rows`: fingerprints of the rows that it holds."""
    for manifest in map(files.read_json, folder.rglob("promptkit.json")):
        for row in (manifest.get("demonstrations") or {}).get("pool", ()):
            example = Example(row["meta"], tuple(manifest["task"]["fields"]))
            yield row.get("fingerprint") or fingerprint(example.text)
        if manifest.get("kind") == "fitted":
            yield from (row["fingerprint"] for row in upgraded_memory(folder, fingerprint)["rows"])


def detox_files(folder: Path, manifest: JsonObject) -> list[str]:
    """Saved-model format 1: the files of a detox model, the one kind whose manifest lists none."""
    if manifest.get("model", {}).get("name", "") is not None:  # It names a base model.
        return ["detox.safetensors"]
    weights = [path.name for path in folder.glob("model*.safetensors")] or ["model.safetensors"]
    return ["detox.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", *weights]
