"""Opening a saved classifier or probe, whichever it is."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from promptkit.probing.probe import Probe
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.training import classifier
from promptkit.training.blend import FrozenBlend
from promptkit.training.contrastive import TunedEmbedder
from promptkit.training.ensemble import Ensemble
from promptkit.training.estimator import TextClassifier
from promptkit.training.head import HeadPredictor
from promptkit.training.predictor import Loaders, find_saved, load_predictor

LOADERS: Loaders = {
    **classifier.LOADERS,
    "head": HeadPredictor.load,
    "ensemble": lambda saved: Ensemble.load(saved, LOADERS),
    "blend": FrozenBlend.load,
    "embedder": TunedEmbedder.load,
    "probe": Probe.load,
}


def load(run: str | Path, pvp: PVP | Sequence[PVP] | None = None) -> TextClassifier:
    """The model in a run folder or a model folder. `pvp` is for a subclass with no template."""
    saved = find_saved(run, [pvp] if isinstance(pvp, PVP) else pvp or [])
    if saved.manifest.get("kind") == "prompt":
        return classifier.PromptClassifier.from_saved(saved)
    return TextClassifier().adopt(load_predictor(saved, LOADERS), saved)


def scorer(folder: Path, pvps: Sequence[PVP] = ()) -> Callable[[Sequence[Example]], np.ndarray]:
    """A saved model's `log_probs`. It is opened at the first call, if there is one."""
    opened = cache(lambda: load_predictor(find_saved(folder, pvps), LOADERS))
    return lambda rows: opened().log_probs(rows)
