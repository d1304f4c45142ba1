"""How a saved predictor refers to its model: by a copy of it, or by name and revision.

The local back end is imported only where it is used, so a served model loads no torch.
"""

import os
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from promptkit.context import setting
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.backends import backend_of, open_model
from promptkit.models.capabilities import Backend, Chats, ScoresSlots, is_local
from promptkit.models.options import DEFAULT_LENGTH, Model
from promptkit.options import Default
from promptkit.runs import migrations

if TYPE_CHECKING:
    from promptkit.models.local.embedder_copy import Description
    from promptkit.models.weights import Adapter, Embedder, LocalModel

_EMBEDDER_FOLDER = "embedder"

# Within `copying_weights`, the folder that each model has been copied to so far.
_copies: ContextVar[dict[Backend, Path] | None] = ContextVar("copies", default=None)

# Within `served_at`, the endpoint and limits that the user gave.
_server: ContextVar[Model | None] = ContextVar("server", default=None)


class WeightsReference(TypedDict):
    """The entries of a manifest that say where a model's weights are."""

    name: str | None
    """A hub name or a folder. None means a copy, in the manifest's folder or at `path` from it."""
    path: NotRequired[str]
    revision: NotRequired[str]
    checksum: NotRequired[str]


class ModelReference(WeightsReference):
    dtype: str
    max_length: int | None
    chat: bool
    endpoint: str | None
    system: str | None
    tuned: NotRequired[bool]
    adapter: NotRequired[bool]
    """Whether the manifest's folder holds an adapter for the named weights."""
    chat_frame: NotRequired[list[tuple[int, ...]]]
    """The token ids that the chat template puts before and after the user's text."""
    sums_spellings: NotRequired[bool]
    reads_replies: NotRequired[bool]


class EmbedderReference(WeightsReference, total=False):
    copy: "Description"
    max_length: int | None
    prefix: str


def server_at(
    endpoint: str | None,
    max_calls: int | None,
    concurrency: int | None,
    api_key_env: str | None,
    timeout: float | None,
) -> Model:
    """How the user says to reach a saved model's server."""
    server = Model(endpoint=endpoint, api_key_env=api_key_env)
    return replace(server, max_calls=max_calls, concurrency=concurrency, timeout=timeout)


def served_at(server: Model | None) -> AbstractContextManager[Model | None]:
    """A served model that is opened within takes its endpoint and its limits from `server`.

    Folders get passed around, so the endpoint that one records is never sent a key or a row.
    """
    return setting(_server, server)


def copying_weights() -> AbstractContextManager[dict[Backend, Path]]:
    """Whatever is saved within gets a copy of every model, and so needs no other file."""
    return setting(_copies, {})


def absolute(name: str | Path) -> str:
    """A hub name as it is, or a folder's path from the root."""
    return str(Path(name).resolve() if Path(name).is_dir() else name)


def by_name(name: str) -> WeightsReference:
    """A reference to a hub model or a folder, from which `locate` finds these very weights."""
    from promptkit.models.local import checkpoint

    reference: WeightsReference = {"name": absolute(name), "revision": checkpoint.revision(name)}
    if Path(name).is_dir():
        reference["checksum"] = checkpoint.checksum(Path(name))
    return reference


def locate(reference: WeightsReference, folder: Path) -> str:
    """The name that opens the weights which the model in `folder` was saved with.

    A hub model with newer commits is pinned to its recorded one. A changed folder is refused.
    """
    from promptkit.models.local import checkpoint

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


def save_model(
    model: Backend, folder: Path, copy: bool = False, adapter: "Adapter | None" = None
) -> ModelReference:
    """The manifest's entry for a model. Untuned weights are copied to `folder` only on request."""
    options = model.options
    reference: ModelReference = {
        "name": str(options.name),
        # Whatever a run worked in, its model answers in float32 unless the user chose a dtype.
        "dtype": "float32" if isinstance(options.dtype, Default) else options.dtype,
        "max_length": model.max_length if is_local(model) else options.max_length,
        "chat": options.chat,
        "endpoint": options.endpoint,
        "system": options.system,
    }
    if not is_local(model):
        return {**reference, "revision": backend_of(options).revision(model.name)}
    if options.chat:
        reference["chat_frame"] = [model.encoder.frame.start, model.encoder.frame.end]
        reference["sums_spellings"] = model.sums_spellings
        reference["reads_replies"] = model.reads_replies and not model.tuned
    if adapter:
        adapter.save(folder, absolute(model.name))
        return {**reference, **by_name(model.name), "adapter": True}
    if copy or model.tuned:
        model.save(folder)
        return {**reference, "name": None}
    if (copies := _copies.get()) is None:
        return {**reference, **by_name(model.name)}
    if model not in copies:  # An ensemble's members may share it.
        model.save(copies.setdefault(model, folder))
    path = Path(os.path.relpath(copies[model], folder)).as_posix()
    return {**reference, "name": None, "path": path, "tuned": False}


def is_tuned(reference: ModelReference) -> bool:
    return reference.get("tuned", reference["name"] is None)


def saved_options(reference: ModelReference, folder: Path) -> Model:
    if not reference["endpoint"]:
        options = Model(locate(reference, folder))
    elif (server := _server.get()) and server.endpoint:
        options = replace(server, name=str(reference["name"]))
    else:
        raise InputError(
            f"The model in {folder} was served at {reference['endpoint']!r}. Your rows and key go "
            "only where you say: name its server with --endpoint URL, or endpoint= in Python."
        )
    dtype, length, chat = reference["dtype"], reference["max_length"], reference["chat"]
    return replace(options, dtype=dtype, max_length=length, chat=chat, system=reference["system"])


def open_chat_model(reference: ModelReference, folder: Path) -> Chats:
    options = saved_options(reference, folder)
    if not reference.get("adapter"):
        return open_model(options, Chats, "This prompt")

    from promptkit.models.local.adapters import AdaptedModel

    return AdaptedModel(options, folder)


def load_model(reference: ModelReference, folder: Path) -> "LocalModel":
    """A saved model that must be local. Its weights are not read until they are used."""
    model = _open_saved(reference, folder)
    assert is_local(model)
    return model


def reopen_model(reference: ModelReference, folder: Path) -> "LocalModel":
    """`load_model` with the weights read at once, so that it never needs the folder again."""
    read_now(model := load_model(reference, folder))
    return model


def reopen_scorer(
    reference: ModelReference, folder: Path, shared: dict[Model, ScoresSlots] | None = None
) -> ScoresSlots:
    """`reopen_model` for any back end. An untuned model is taken from `shared`, or put there."""
    model = _open_saved(reference, folder)
    assert isinstance(model, ScoresSlots)
    if shared is not None and not model.tuned:
        model = shared.setdefault(model.options, model)
    read_now(model)
    return model


def _open_saved(reference: ModelReference, folder: Path) -> Backend:
    options = saved_options(reference, folder)
    model = backend_of(options)(options, DEFAULT_LENGTH)
    if not is_local(model):
        return model

    from promptkit.models.tokens import frames

    model.tuned = is_tuned(reference)
    model.sums_spellings = reference.get("sums_spellings", False)
    model.reads_replies = reference.get("reads_replies", False)
    if "chat_frame" in reference:
        start, end = map(tuple, reference["chat_frame"])
        model.use_frame(frames.Frame(start, end=end, answers=True))
    elif options.chat:  # Version 0.1.0 gave the chat template no settings.
        model.use_frame(frames.chat_frame(model.tokenizer, model.name, steady=False))
    return model


def read_now(model: "Backend | Embedder") -> None:
    """Read the weights, if it has any. They would otherwise wait for the first prediction."""
    getattr(model, "network", None)


def save_embedder(embedder: "Embedder", folder: Path) -> EmbedderReference:
    from promptkit.models.local import embedder_copy

    max_length, prefix = embedder.max_length, embedder.prefix
    if _copies.get() is not None:
        if embedder_copy.can_copy(embedder.network):
            copy = embedder_copy.write(embedder.network, folder / _EMBEDDER_FOLDER)
            return {"name": None, "copy": copy, "max_length": max_length, "prefix": prefix}
        warn(f"{embedder.name} has modules that cannot be copied, so the saved model needs it.")
    return {**by_name(embedder.name), "max_length": max_length, "prefix": prefix}


def open_embedder(reference: EmbedderReference, folder: Path) -> "Embedder":
    """The saved embedder, with its weights read."""
    from promptkit.models.local.embedder import Embedder
    from promptkit.models.local.embedder_copy import CopiedEmbedder

    name = locate(reference, folder / _EMBEDDER_FOLDER)
    settings = name, reference["max_length"], migrations.embedder_prefix({**reference})
    copy = reference.get("copy")
    read_now(embedder := CopiedEmbedder(copy, *settings) if copy else Embedder(*settings))
    return embedder
