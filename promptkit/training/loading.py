"""Opening the kinds of predictor that several methods save."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from promptkit.errors import InputError
from promptkit.models.options import Model
from promptkit.models.references import read_now, served_at
from promptkit.models.served import calls
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.training.ensemble import Ensemble
from promptkit.training.head import HeadPredictor
from promptkit.training.predictor import Loaders, Predictor, Saved, find_saved, load_predictor
from promptkit.training.prompting import PromptPredictor


def open_predictor(saved: Saved, more: Loaders | None = None) -> Predictor:
    """`more` has the loaders of a method's own kinds of predictor."""
    loaders: Loaders = {"prompt": PromptPredictor.load, "head": _load_head, **(more or {})}
    # An ensemble's members that ask the same untuned model share one copy of it.
    members: Loaders = {**loaders, "prompt": partial(PromptPredictor.load, shared={})}
    return load_predictor(saved, {**loaders, "ensemble": partial(Ensemble.load, loaders=members)})


@contextmanager
def reached_at(saved: Saved, server: Model) -> Iterator[None]:
    """Within, `saved` opens on the endpoint that the user named. Its members share one budget."""
    if server.endpoint and not saved.calls_a_row():
        raise InputError(f"The model in {saved.folder} is not a served one. Drop --endpoint.")
    with served_at(server), calls.counting():
        yield


def scorer(
    folder: Path, pvps: Sequence[PVP] = (), more: Loaders | None = None
) -> Callable[[Sequence[Example]], np.ndarray]:
    """A saved model's `log_probs`. It is opened at the first call, if there is one."""
    opened = cache(lambda: open_predictor(find_saved(folder, pvps), more))
    return lambda rows: opened().log_probs(rows)


def _load_head(saved: Saved) -> HeadPredictor:
    predictor = HeadPredictor.load(saved)
    read_now(predictor.model)
    return predictor
