"""Opening a model through whichever back end runs it.

A back end is imported only once it is chosen, so a served model loads no torch.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, TypeVar, overload

from promptkit.errors import InputError
from promptkit.models.asking import Asking
from promptkit.models.capabilities import (
    Backend,
    ChangesSystem,
    GivesStates,
    ScoresSlots,
    Tunable,
    is_local,
)
from promptkit.models.options import DEFAULT_LENGTH, Model
from promptkit.options import Default
from promptkit.prompts.pvp import PVP

if TYPE_CHECKING:
    from promptkit.models.weights import LanguageModel, LocalModel, Prompted

Need = TypeVar("Need", bound=Backend)


class BackendClass(Protocol):
    """A class whose instances are a `Backend` with some of the capabilities."""

    def __call__(self, options: Model, default_length: int, /) -> Backend: ...

    def revision(self, name: str | Path, /) -> str:
        """A string that changes when the named model does."""


BACKENDS: dict[str, str | BackendClass] = {
    "local": "promptkit.models.local.backend:LocalModel",
    "served": "promptkit.models.served.backend:ServedModel",
}


def backend_of(options: Model) -> BackendClass:
    backend = BACKENDS["served" if options.endpoint else "local"]
    return resolve_name(backend) if isinstance(backend, str) else backend


# `need` is a class, but mypy accepts no protocol where `type[Need]` is expected.
@overload
def open_model(
    options: Model, need: Callable[..., Tunable | GivesStates], purpose: str, length: int = ...
) -> "LocalModel": ...
@overload
def open_model(
    options: Model, need: Callable[..., Need], purpose: str, length: int = ...
) -> Need: ...
def open_model(
    options: Model, need: Callable[..., Backend], purpose: str, length: int = DEFAULT_LENGTH
) -> Backend:
    """The model, if it has the capability `need`. Its weights are not read until they are used."""
    backend = backend_of(options)
    if not all(hasattr(backend, method) for method in vars(need) if not method.startswith("_")):
        name = f"{options.name}, served at an --endpoint," if options.endpoint else options.name
        ability = str(need.__doc__).lower().rstrip(".")
        raise InputError(
            f"{purpose} needs a model that can {ability}, and {name} cannot. "
            "Use one whose weights are on this machine."
        )
    model = backend(options, length)
    if need is Tunable and is_local(model):
        model.reads_replies = False  # Training and gradient searches work on the slot's scores.
    return model


@overload
def ask(model: "LanguageModel", pvp: PVP) -> "Prompted": ...
@overload
def ask(model: ScoresSlots, pvp: PVP) -> Asking: ...
def ask(model: Backend, pvp: PVP) -> Asking:
    """A PVP on any model that scores slots. On a local one, its scores have gradients."""
    if pvp.edited_system:
        assert isinstance(model, ChangesSystem)
        model = model.with_system(pvp.edited_system)
    if not is_local(model):
        return Asking(model, pvp)

    from promptkit.models.local.replying import Replying
    from promptkit.models.local.scoring import Prompted

    return (Replying if model.reads_replies and not pvp.has_row_words else Prompted)(model, pvp)


def as_saved(model: Need) -> "Need | LocalModel":
    """The model as it will answer once it is saved: in float32, unless the user chose a dtype."""
    if not is_local(model) or not isinstance(model.options.dtype, Default):
        return model

    from promptkit.models import devices

    if devices.arithmetic(model.options.dtype) == "float32":
        return model
    exact = type(model)(replace(model.options, dtype="float32"), model.max_length)
    exact.reads_replies = model.reads_replies
    return exact
