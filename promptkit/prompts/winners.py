"""Reading a search's winner: its blend of PVPs, their calibration and the model's settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit import files
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.prompts import yaml_files
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_from_dict, pvp_to_dict

PVPS_FILE, WINNER = "pvps.yaml", "winner"
WINNER_KEYS = ("model", "pvp", "offsets", "scale", "partners")
"""The entries of a saved model's manifest that `pvps.yaml` repeats, as JSON, under `winner`."""


@dataclass(frozen=True)
class Member:
    """One PVP of a blend. Its label scores, less `offsets`, are multiplied by `scale`."""

    pvp: PVP
    offsets: Mapping[str, float]
    scale: float


@dataclass(frozen=True)
class Winner:
    model: JsonObject
    """The model that the search ran on, as a manifest records it."""
    members: Sequence[Member]


def read_winner(source: Path) -> Winner | None:
    """The winner in a search's folder or its `pvps.yaml`, if that still lists it first."""
    path = source / PVPS_FILE if source.is_dir() else source
    if path.suffix not in (".yaml", ".yml") or not path.is_file():
        return None
    content, manifest = yaml_files.read_yaml(path), path.parent / "model" / "promptkit.json"
    if not isinstance(content, dict) or not content.get("pvps"):
        return None
    # In a run folder of format 1, the winner may be in the saved model alone.
    has_manifest = path.name == PVPS_FILE and not files.is_damaged(manifest)
    if not (WINNER in content or has_manifest):
        return None
    try:
        saved = json.loads(content[WINNER]) if WINNER in content else files.read_json(manifest)
        entries = [saved, *saved.get("partners", ())]
        if any("template" not in entry.get("pvp", ()) for entry in entries):
            return None
        model = {**saved["model"], "name": saved["model"]["name"]}  # KeyError if it has no name.
        winner = Winner(model, [_member(entry) for entry in entries])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: `{WINNER}` is damaged. Remove it, or search again.") from error
    first = pvp_from_dict(content["pvps"][0], content.get("label_words"))
    return winner if pvp_to_dict(first) == pvp_to_dict(winner.members[0].pvp) else None


def _member(entry: JsonObject) -> Member:
    pvp = pvp_from_dict(entry["pvp"])
    offsets = map(float, entry["offsets"] or [0] * len(pvp.labels))
    return Member(pvp, dict(zip(pvp.labels, offsets, strict=True)), float(entry.get("scale", 1)))
