"""Opening the kinds of predictor that several methods save."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from promptkit.errors import InputError
from promptkit.models import calls, exported
from promptkit.models.capabilities import ScoresSlots
from promptkit.models.options import Model
from promptkit.models.references import read_now, served_at
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.training.ensemble import Ensemble
from promptkit.training.exported import Exported
from promptkit.training.predictor import Loaders, Predictor, Saved, find_saved, load_predictor
from promptkit.training.prompting import PromptPredictor

MoreLoaders = Callable[[], Loaders]
"""Gives what opens the kinds that only one method saves. It may load torch."""


def open_predictor(
    saved: Saved, more: MoreLoaders = dict, shared: dict[Model, ScoresSlots] | None = None
) -> Predictor:
    # An ensemble's members that ask the same untuned model keep one copy of it in `shared`.
    open_member = partial(open_predictor, more=more, shared={})
    common: Loaders = {
        "prompt": partial(PromptPredictor.load, shared=shared),
        "head": _load_head,
        "ensemble": partial(Ensemble.load, open_member=open_member),
        exported.KIND: Exported.load,
    }
    return load_predictor(saved, common if saved.manifest.get("kind") in common else more())


@contextmanager
def reached_at(saved: Saved, server: Model) -> Iterator[None]:
    """Within, `saved` opens on the endpoint that the user named. Its members share one budget."""
    if server.endpoint and not saved.calls_per_row():
        raise InputError(f"The model in {saved.folder} is not a served one. Drop --endpoint.")
    with served_at(server), calls.counting():
        yield


def scorer(
    folder: Path, pvps: Sequence[PVP] = (), more: MoreLoaders = dict
) -> Callable[[Sequence[Example]], np.ndarray]:
    """A saved model's `log_probs`. It is opened at the first call, if there is one."""
    opened = cache(lambda: open_predictor(find_saved(folder, pvps), more))
    return lambda rows: opened().log_probs(rows)


def _load_head(saved: Saved) -> Predictor:
    from promptkit.training.head import HeadPredictor  # It loads torch.

    predictor = HeadPredictor.load(saved)
    read_now(predictor.model)
    return predictor
