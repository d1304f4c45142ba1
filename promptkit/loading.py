"""Opening a saved classifier or probe, whichever it is."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from promptkit.models.references import read_now
from promptkit.probing.probe import Probe
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.search.fit.classifier import FitClassifier
from promptkit.training import classifier
from promptkit.training.blend import FrozenBlend
from promptkit.training.contrastive import TunedEmbedder
from promptkit.training.ensemble import Ensemble
from promptkit.training.estimator import TextClassifier
from promptkit.training.head import HeadPredictor
from promptkit.training.origin import read_origin
from promptkit.training.predictor import Loaders, Saved, find_saved, load_predictor
from promptkit.training.prompting import PromptPredictor


def _load_head(saved: Saved) -> HeadPredictor:
    predictor = HeadPredictor.load(saved)
    read_now(predictor.model)
    return predictor


def _load_ensemble(saved: Saved) -> Ensemble:
    """Members that ask the same untuned model share one copy of it."""
    return Ensemble.load(saved, {**LOADERS, "prompt": partial(PromptPredictor.load, shared={})})


LOADERS: Loaders = {
    **classifier.LOADERS,
    "head": _load_head,
    "ensemble": _load_ensemble,
    "blend": FrozenBlend.load,
    "embedder": TunedEmbedder.load,
    "probe": Probe.load,
}


def load(run: str | Path, pvp: PVP | Sequence[PVP] | None = None) -> TextClassifier:
    """The model in a run folder or a model folder. `pvp` is for a subclass with no template."""
    saved = find_saved(run, [pvp] if isinstance(pvp, PVP) else pvp or [])
    if saved.manifest.get("kind") == "prompt":
        return classifier.PromptClassifier.from_saved(saved)
    predictor, origin = load_predictor(saved, LOADERS), read_origin(saved)
    if "estimate" not in origin:
        return TextClassifier().adopt(predictor, saved)
    fitted = FitClassifier(**origin["settings"]).adopt(predictor, saved)
    fitted.chosen_, fitted.estimate_ = origin["chosen"], origin["estimate"]
    return fitted


def scorer(folder: Path, pvps: Sequence[PVP] = ()) -> Callable[[Sequence[Example]], np.ndarray]:
    """A saved model's `log_probs`. It is opened at the first call, if there is one."""
    opened = cache(lambda: load_predictor(find_saved(folder, pvps), LOADERS))
    return lambda rows: opened().log_probs(rows)
