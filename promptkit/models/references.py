"""How a saved predictor refers to its model: by its own copy, or by name and revision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.backends import backend_of
from promptkit.models.local import checkpoint, embedder_copy
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import DEFAULT_LENGTH, OCCASIONAL, Model
from promptkit.models.tokens import frames
from promptkit.options import Default

_EMBEDDER_FOLDER = "embedder"

# Within `copying_weights`, the folder that each model has been copied to so far.
_copies: ContextVar[dict[LanguageModel, Path] | None] = ContextVar("copies", default=None)

# Within `served_at`, the user's own endpoint and limits.
_server: ContextVar[Model | None] = ContextVar("server", default=None)


@contextmanager
def served_at(server: Model | None) -> Iterator[None]:
    """A served model that is opened within takes its endpoint and its limits from `server`.

    Folders get passed around, so the endpoint that one records is never sent a key or a row.
    """
    token = _server.set(server)
    try:
        yield
    finally:
        _server.reset(token)


@contextmanager
def copying_weights() -> Iterator[None]:
    """Whatever is saved within gets its own copy of every model, and so needs no other file."""
    token = _copies.set({})
    try:
        yield
    finally:
        _copies.reset(token)


def absolute(name: str | Path) -> str:
    """A hub name as it is, or a folder's path from the root."""
    return str(Path(name).resolve() if Path(name).is_dir() else name)


def by_name(name: str) -> dict[str, str]:
    """A reference to a hub model or a folder, from which `locate` finds these very weights."""
    checksum = {"checksum": checkpoint.checksum(Path(name))} if Path(name).is_dir() else {}
    return {"name": absolute(name), "revision": checkpoint.revision(name), **checksum}


def locate(reference: dict[str, Any], folder: Path) -> str:
    """The name that opens the weights which the model in `folder` was saved with.

    A hub model that has moved on is pinned to its recorded commit. A changed folder is refused.
    """
    if (name := reference["name"]) is None:
        return str((folder / reference.get("path", "")).resolve())
    recorded, is_folder = reference["revision"], Path(name).is_dir()
    if is_folder and "checksum" in reference:
        unchanged = checkpoint.checksum(Path(name)) == reference["checksum"]
    else:
        unchanged = backend_of(Model(name)).revision(name) == recorded
    if unchanged:
        return name
    with suppress(InputError):
        if not is_folder and checkpoint.revision(f"{name}@{recorded}") == recorded:
            return f"{name}@{recorded}"
    fix = "Put its files back as they were" if is_folder else f"Download its revision {recorded}"
    raise InputError(
        f"{name} has changed since a model was saved on it, so that model's answers would be "
        f"wrong. {fix}, or make the model again."
    )


def save_model(model: Any, folder: Path, copy: bool = False) -> dict[str, Any]:
    """Weights that were never changed are copied only on request."""
    options = {**asdict(model.options), "max_length": model.max_length}
    for name in ("device_map", *OCCASIONAL):
        del options[name]  # These belong to the machine and the occasion.
    if isinstance(model.options.dtype, Default):
        options["dtype"] = "float32"  # Whatever a run worked in, its model answers in float32.
    if not isinstance(model, LanguageModel):
        given = model.options.max_length
        return {**options, "max_length": given, "revision": model.revision(model.name)}
    if model.options.chat:
        options["chat_frame"] = [model.encoder.frame.start, model.encoder.frame.end]
        options["sums_spellings"] = model.sums_spellings
        options["reads_replies"] = model.reads_replies and not model.tuned
    if copy or model.tuned:
        model.save(folder)
        return {**options, "name": None}
    if (copies := _copies.get()) is None:
        return {**options, **by_name(model.name)}
    if model not in copies:  # An ensemble's members may share it.
        model.save(copies.setdefault(model, folder))
    path = Path(os.path.relpath(copies[model], folder)).as_posix()
    return {**options, "name": None, "path": path, "tuned": False}


def is_tuned(reference: dict[str, Any]) -> bool:
    return reference.get("tuned", reference["name"] is None)


def saved_options(reference: dict[str, Any], folder: Path) -> Model:
    options = {key: reference[key] for key in ("dtype", "max_length", "chat")}
    options["system"] = reference.get("system")
    if not reference.get("endpoint"):
        return Model(locate(reference, folder), **options)
    if not (server := _server.get()) or not server.endpoint:
        raise InputError(
            f"The model in {folder} was served at {reference['endpoint']!r}. Your rows and key go "
            "only where you say: name its server with --endpoint URL, or endpoint= in Python."
        )
    return replace(server, name=reference["name"], **options)


def load_model(reference: dict[str, Any], folder: Path) -> Any:
    options = saved_options(reference, folder)
    model = backend_of(options)(options, DEFAULT_LENGTH)
    if not isinstance(model, LanguageModel):
        return model
    model.tuned, model.sums_spellings = is_tuned(reference), reference.get("sums_spellings", False)
    model.reads_replies = reference.get("reads_replies", False)
    if "chat_frame" in reference:
        start, end = map(tuple, reference["chat_frame"])
        model.use_frame(frames.Frame(start, end=end, answers=True))
    elif options.chat:  # Version 0.1.0 gave the chat template no settings.
        model.use_frame(frames.chat_frame(model.tokenizer, model.name, steady=False))
    return model


def reopen_model(
    reference: dict[str, Any], folder: Path, shared: dict[Model, LanguageModel] | None = None
) -> LanguageModel:
    """`load_model` with the weights read at once, so that it never needs the folder again.

    An untuned model is taken from `shared` if it is there, and is otherwise put there.
    """
    model = load_model(reference, folder)
    if shared is not None and not model.tuned:
        model = shared.setdefault(model.options, model)
    read_now(model)
    return model


def read_now(model: LanguageModel | Embedder) -> None:
    """Read the weights, which would otherwise wait for the first prediction."""
    getattr(model, "network", None)


def save_embedder(embedder: Embedder, folder: Path) -> dict[str, Any]:
    settings = {"max_length": embedder.max_length, "prefix": embedder.prefix}
    if _copies.get() is not None:
        if embedder_copy.can_copy(embedder.network):
            copy = embedder_copy.write(embedder.network, folder / _EMBEDDER_FOLDER)
            return {"name": None, "copy": copy, **settings}
        warn(f"{embedder.name} has modules that cannot be copied, so the saved model needs it.")
    return {**by_name(embedder.name), **settings}


def open_embedder(reference: dict[str, Any], folder: Path) -> Embedder:
    """The embedder with its weights read."""
    name = locate(reference, folder / _EMBEDDER_FOLDER)
    settings = name, reference["max_length"], reference.get("prefix", "")
    copy = reference.get("copy")
    embedder = embedder_copy.CopiedEmbedder(copy, *settings) if copy else Embedder(*settings)
    read_now(embedder)
    return embedder
