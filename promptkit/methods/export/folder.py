"""Which folders an export may be written to: none in which it would replace the user's work."""

from pathlib import Path

from promptkit import files
from promptkit.data.files.streams import file_digest
from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.models.exported import KIND
from promptkit.runs import migrations, model_folder

README = "README.md"
DIGESTS = "sha256"
"""The manifest's key for each file's digest as it was written."""


def digests(folder: Path) -> dict[str, str]:
    paths = sorted(files.files_under(folder))
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}


def is_export(manifest: JsonObject) -> bool:
    return manifest.get("kind") == KIND or DIGESTS in manifest


def require_replaceable(folder: Path) -> None:
    """Refuse all but a new or empty folder, and an earlier export that is as it was written."""
    if folder.is_dir():  # This check also completes an export that was killed while moving in.
        model_folder.first_damaged_file(folder)
    # An export that was killed earlier left a scratch folder, which the next export clears.
    contents = set(folder.glob("*")) - set(folder.glob(".*promptkit*.partial"))
    if folder.is_file() or (contents and not is_export(model_folder.read_manifest(folder))):
        raise InputError(
            f"{folder} is in use, and is not an earlier export. Choose another --output."
        )
    require_unedited(folder)


def require_unedited(folder: Path) -> None:
    for name, digest in migrations.export_digests(model_folder.read_manifest(folder)).items():
        if (path := folder / name).is_file() and file_digest(path) != digest:
            raise InputError(
                f"{path} {'has' if digest else 'may have'} changed since it was exported, and "
                "would be replaced. Rename or delete it, or choose another --output."
            )
