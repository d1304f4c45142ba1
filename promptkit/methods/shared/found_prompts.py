"""Giving a model the settings of the search that found its prompt."""

from dataclasses import replace
from pathlib import Path

from promptkit.errors import InputError
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import Default
from promptkit.prompts.options import Prompts
from promptkit.prompts.winners import Winner


def asked_as_found(model: Model, prompts: Prompts) -> Model:
    """The model with the system prompt of the search behind `prompts`, unless it has one.

    If it is the model that was searched, it also gets the search's `chat` and `max_length`.
    """
    if not (winner := prompts.winner()):
        return model
    searched = winner.model
    if _was_searched(model, winner):
        length = model.max_length or searched.get("max_length")
        model = replace(model, chat=model.chat or searched.get("chat", False), max_length=length)
    return replace(model, system=model.system or searched.get("system")) if model.chat else model


def model_of(winner: Winner, model: Model) -> Model:
    """The search's model, if the user named none."""
    if not (isinstance(model.name, Default) or (model.endpoint and model.name == DEFAULT_MODEL)):
        return model
    if winner.model.get("endpoint") and not model.endpoint:
        raise InputError(
            f"This prompt was found on {winner.model['name']}, served at "
            f"{winner.model['endpoint']!r}. Name its server with --endpoint URL, or another model "
            "with --model."
        )
    return replace(model, name=winner.model["name"])


def is_calibrated_for(winner: Winner, model: Model) -> bool:
    """Whether the winner's calibration and blend were fitted to this model and chat settings."""
    settings = (winner.model.get("chat", False), winner.model.get("system"))
    return _was_searched(model, winner) and settings == (model.chat, model.system)


def _was_searched(model: Model, winner: Winner) -> bool:
    return winner.model["name"] in (model.name, str(Path(model.name).resolve()))
