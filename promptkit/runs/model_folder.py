"""A saved model's folder: which of its files are ours, whether they are whole, and replacing them.

A new model is written whole into a hidden folder, and only then moved over the old one. The user's
own files there are never moved.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from promptkit import files
from promptkit.errors import InputError, listed

FORMAT_VERSION = 4
"""2 added blends of PVPs and chat frames, which a reader of 1 would ignore without a word.

4 knows its labelled rows by their fingerprints, and no longer holds their texts.
"""
MANIFEST = "promptkit.json"
MODEL_FILES = (
    r"(promptkit|config|generation_config|tokenizer|tokenizer_config|memory)\.json|chat_template\.jinja"
    r"|(model(-\d+-of-\d+)?|heads|embedder|ridge|memory|probe|detox)\.safetensors(\.index\.json)?"
)
"""The names to go by where no manifest lists a model's files."""

_INCOMING = ".promptkit-incoming"


def write_manifest(folder: Path, entries: dict[str, Any]) -> None:
    """An ensemble's files are its members. Any other model has just been written to `folder`."""
    written = _members(entries) or sorted(set(_contents(folder)) - {MANIFEST})
    manifest = {"format_version": FORMAT_VERSION, **entries, "files": written}
    files.write_json(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The folder's manifest, or an empty dict if that is missing or damaged."""
    with suppress(files.Damaged):
        manifest = files.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        return manifest if "kind" in manifest else {}
    return {}


def own_files(folder: Path) -> set[Path]:
    """The files that were saved as the model in `folder`, its members' included."""
    if not (folder / MANIFEST).is_file():
        return set()
    manifest = read_manifest(folder)
    if members := _members(manifest):
        return {folder / MANIFEST}.union(*(own_files(folder / name) for name in members))
    present = _contents(folder)
    names = manifest.get("files", [name for name in present if re.fullmatch(MODEL_FILES, name)])
    return {folder / n for n in present if n in (MANIFEST, *names) and (folder / n).is_file()}


def damage(folder: Path) -> Path | None:
    """The first file of the model that is missing or cut short."""
    _move_in(folder)
    if not (manifest := read_manifest(folder)):
        return folder / MANIFEST
    if members := _members(manifest):
        return next(filter(None, (damage(folder / name) for name in members)), None)
    names = manifest["files"] if "files" in manifest else _detoxifier_files(folder, manifest)
    return next((folder / name for name in names if files.is_damaged(folder / name)), None)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder for a model and its manifest, which then replace those in `folder`."""
    _move_in(folder)
    ledger, old = files.ledger_of(folder), own_files(folder)
    others = [path for path in folder.glob("*") if not path.name.startswith(f".{_INCOMING}")]
    if folder.is_file() or (others and not old and not ledger):
        raise InputError(f"{folder} is in use and holds no promptkit model. Choose another folder.")
    try:
        with files.atomic(folder / _INCOMING) as scratch:
            scratch.mkdir()
            yield scratch
            new = [folder / path.relative_to(scratch) for path in files.within(scratch)]
            if ledger:
                ledger.claim(*new)
            elif taken := [path for path in new if path.exists() and path not in old]:
                raise InputError(
                    f"Saving would replace {listed(taken)}, which promptkit did not write. "
                    "Move that, or choose another folder."
                )
        _move_in(folder)
    finally:
        _move_in(folder)  # Once more, if that was interrupted.


def _move_in(folder: Path) -> None:
    """Put a whole new model in place. If this is cut short, the next load or save finishes it."""
    incoming = folder / _INCOMING
    if (incoming / MANIFEST).exists():
        # The old manifest goes last and the new one comes last, so each step can be told.
        for path in sorted(own_files(folder), key=lambda p: (p.name == MANIFEST, -len(p.parts))):
            files.remove_within(folder, path)
        waiting = [path.relative_to(incoming) for path in files.within(incoming)]
        for name in sorted(waiting, key=lambda name: name == Path(MANIFEST)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (incoming / name).replace(folder / name)
    if incoming.exists():
        files.remove(incoming)


def _contents(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def _members(manifest: dict[str, Any]) -> list[str]:
    count = manifest.get("members", 0) if manifest.get("kind") == "ensemble" else 0
    return [f"member-{number}" for number in range(count)]


def _detoxifier_files(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """Version 0.1.0 listed the files of every kind of model but this."""
    if manifest.get("model", {}).get("name", "") is not None:
        return ["detox.safetensors"]
    weights = [path.name for path in folder.glob("model*.safetensors")] or ["model.safetensors"]
    return ["detox.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", *weights]
