"""PVPs from what a user names: a flag's text, a YAML file, a run folder or a Python class."""

import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.prompts import yaml_files
from promptkit.prompts.pvp import PVP, checked_label_words
from promptkit.prompts.storage import pvps_from_dict

PVPS_FILE = "pvps.yaml"

_PYTHON = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w+))?(?::(?P<ids>\d+(?:,\d+)*))?")
# A bar inside braces belongs to a filter.
_BAR = re.compile(r"\|(?![^{}]*\})")


def parse_label_words(text: str) -> dict[str, list[str]]:
    """Read `negative=terrible|bad,positive=great`."""
    words: dict[str, list[str]] = {}
    for entry in filter(str.strip, text.split(",")):
        label, equals, given = (piece.strip() for piece in entry.partition("="))
        if not equals or not label:
            raise InputError(
                f"'{entry.strip()}' in the label words is not LABEL=WORD. "
                "Write them as negative=terrible|bad,positive=great."
            )
        words.setdefault(label, []).extend(_BAR.split(given))
    return checked_label_words(words)


def read_pvps(source: str | Path) -> list[PVP]:
    if python := _PYTHON.fullmatch(str(source)):
        return _import_pvps(Path(python["file"]), python["name"], python["ids"])
    path = Path(source) / PVPS_FILE if Path(source).is_dir() else Path(source)
    content = yaml_files.read_yaml(path)
    if isinstance(content, list):
        content = {"pvps": content}
    elif isinstance(content, dict) and "template" in content:
        content = {"pvps": [content]}
    try:
        pvps = pvps_from_dict(yaml_files.mapping(content, "A PVP file"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not pvps:
        raise InputError(f"{path} holds no PVP. List them under `pvps:`.")
    return pvps


def _import_pvps(path: Path, name: str | None, pattern_ids: str | None) -> list[PVP]:
    spec = importlib.util.spec_from_file_location(f"promptkit_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {path}.")
    if name is None:
        raise InputError(f"Name the PVP class too, as in {path}:MyPVP.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} fails to import: {type(error).__name__}: {error}") from error
    found = getattr(module, name, None)
    if isinstance(found, type) and issubclass(found, PVP):
        return [found(pattern_id=int(number)) for number in (pattern_ids or "0").split(",")]
    pvps: list[Any] = list(found) if isinstance(found, list | tuple) else [found]
    if not pvps or not all(isinstance(pvp, PVP) for pvp in pvps):
        raise InputError(f"{path} has no PVP subclass, PVP or list of PVPs named {name}.")
    return pvps
