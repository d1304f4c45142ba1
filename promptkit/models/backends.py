"""Opening a model through whichever back end runs it.

A back end is a class that is made from a `Model` and a default length. It has `options`, `name`,
`kind`, `max_length`, `tuned`, a static `revision(name)`, and the capabilities that it can offer.
"""

from dataclasses import replace
from typing import Any

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.asking import Asking
from promptkit.models.capabilities import Tunable
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.replying import Replying
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import DEFAULT_LENGTH, Model
from promptkit.models.served.backend import ServedModel
from promptkit.options import Default
from promptkit.prompts.pvp import PVP

BACKENDS: dict[str, Any] = {"local": LocalModel, "served": ServedModel}


def backend_of(options: Model) -> Any:
    return BACKENDS["served" if options.endpoint else "local"]


def open_model(options: Model, need: Any, purpose: str, length: int = DEFAULT_LENGTH) -> Any:
    """The model, if it has the capability `need`. Its weights are not read until they are used."""
    if not issubclass(backend := backend_of(options), need):
        name = f"{options.name}, served at an --endpoint," if options.endpoint else options.name
        ability = need.__doc__.lower().rstrip(".")
        raise InputError(
            f"{purpose} needs a model that can {ability}, and {name} cannot. "
            "Use one whose weights are on this machine."
        )
    model = backend(options, length)
    if need is Tunable:  # Training and the searches that read weights work on the slot's scores.
        model.reads_replies = False
    return model


def ask(model: Any, pvp: PVP) -> Asking:
    """A PVP on any model that scores slots. On a local one, its scores have gradients."""
    if not isinstance(model, LanguageModel):
        return Asking(model, pvp)
    return (Replying if model.reads_replies and not pvp.has_row_words else Prompted)(model, pvp)


def as_saved(model: Any) -> Any:
    """The model as it will answer once it is saved: in float32, unless the user chose a dtype."""
    options = model.options
    if isinstance(options.dtype, Default) and devices.arithmetic(options.dtype) != "float32":
        exact = type(model)(replace(options, dtype="float32"), model.max_length)
        exact.reads_replies = getattr(model, "reads_replies", False)
        return exact
    return model
