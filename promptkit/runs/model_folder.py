"""A saved model's folder: listing its files, checking that they are whole, and replacing them.

A new model is written whole into a hidden folder, and only then moved over the old one. Files that
the user put there are never moved.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from promptkit import files
from promptkit.errors import InputError, listed
from promptkit.json_types import JsonObject
from promptkit.runs import migrations

FORMAT_VERSION = 4
"""Format 2 added blends of PVPs and chat frames. Format 4 holds hashes in place of row texts."""
MANIFEST = "promptkit.json"
MODEL_FILES = (
    r"(promptkit|config|generation_config|tokenizer|tokenizer_config|memory)\.json|chat_template\.jinja"
    r"|(model(-\d+-of-\d+)?|heads|embedder|ridge|memory|probe|detox)\.safetensors(\.index\.json)?"
)
"""A pattern for the names of a model's files, for a folder whose manifest does not list them."""

_INCOMING = ".promptkit-incoming"


def write_manifest(folder: Path, entries: Mapping[str, Any]) -> None:
    """Write the `entries`, and list an ensemble's members or else all that is in `folder`."""
    manifest = {"format_version": FORMAT_VERSION, **entries}
    manifest["files"] = _members(manifest) or sorted(set(_contents(folder)) - {MANIFEST})
    files.write_json(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> JsonObject:
    """The folder's manifest in today's shape, or an empty dict if it is missing or damaged."""
    with suppress(files.Damaged):
        manifest = files.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        return migrations.upgraded_manifest(manifest) if "kind" in manifest else {}
    return {}


def saved_files(folder: Path) -> set[Path]:
    """The files that were saved as the model in `folder`, its members' included."""
    if not (folder / MANIFEST).is_file():
        return set()
    manifest = read_manifest(folder)
    if members := _members(manifest):
        return {folder / MANIFEST}.union(*(saved_files(folder / name) for name in members))
    present = _contents(folder)
    names = manifest.get("files", [name for name in present if re.fullmatch(MODEL_FILES, name)])
    return set(filter(Path.is_file, (folder / name for name in {MANIFEST, *names} & set(present))))


def first_damaged_file(folder: Path) -> Path | None:
    """The first file of the model that is missing or cut short."""
    _finish_replacing(folder)
    if not (manifest := read_manifest(folder)):
        return folder / MANIFEST
    if members := _members(manifest):
        return next(filter(None, (first_damaged_file(folder / name) for name in members)), None)
    names = manifest["files"] if "files" in manifest else migrations.detox_files(folder, manifest)
    return next((folder / name for name in names if files.is_damaged(folder / name)), None)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder for a model and its manifest, which then replace those in `folder`."""
    _finish_replacing(folder)
    ledger, old_files = files.ledger_of(folder), saved_files(folder)
    contents = [path for path in folder.glob("*") if not path.name.startswith(f".{_INCOMING}")]
    if folder.is_file() or (contents and not old_files and not ledger):
        raise InputError(f"{folder} is in use and holds no promptkit model. Choose another folder.")
    try:
        with files.atomic(folder / _INCOMING) as scratch:
            scratch.mkdir()
            yield scratch
            new_files = [folder / path.relative_to(scratch) for path in files.files_under(scratch)]
            if ledger:
                ledger.claim(*new_files)
            elif clashes := sorted(set(filter(Path.exists, new_files)) - old_files):
                raise InputError(
                    f"Saving would replace {listed(clashes)}, which promptkit did not write. "
                    "Move that, or choose another folder."
                )
        _finish_replacing(folder)
    finally:
        _finish_replacing(folder)  # Once more, if that was interrupted.


def _finish_replacing(folder: Path) -> None:
    """Put a whole new model in place. If this is cut short, the next load or save finishes it."""
    incoming = folder / _INCOMING
    if (incoming / MANIFEST).exists():
        # The old manifest goes last and the new one comes last, so a retry knows what is left.
        for path in sorted(saved_files(folder), key=lambda p: (p.name == MANIFEST, -len(p.parts))):
            files.remove_within(folder, path)
        names = [path.relative_to(incoming) for path in files.files_under(incoming)]
        for name in sorted(names, key=lambda name: name == Path(MANIFEST)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (incoming / name).replace(folder / name)
    if incoming.exists():
        files.remove(incoming)


def _contents(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def _members(manifest: JsonObject) -> list[str]:
    count = manifest.get("members", 0) if manifest.get("kind") == "ensemble" else 0
    return [f"member-{number}" for number in range(count)]
