"""Opening a saved classifier or probe, whichever it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.methods.optimize import winner
from promptkit.models.references import server_at
from promptkit.prompts.pvp import PVP
from promptkit.training.loading import open_predictor, reached_at
from promptkit.training.origin import read_origin
from promptkit.training.predictor import Loaders, as_classifier, find_any_model

if TYPE_CHECKING:
    from promptkit.training.estimator import TextClassifier


def method_loaders() -> Loaders:
    """What opens each kind of predictor that only one method saves. This loads torch."""
    from promptkit.methods.ccs.probe import Probe
    from promptkit.methods.fit import recipe

    return {**recipe.loaders(), "probe": Probe.load}


def load(
    run: str | Path,
    pvp: PVP | Sequence[PVP] | None = None,
    *,
    endpoint: str | None = None,
    max_calls: int | None = None,
    concurrency: int | None = None,
    api_key_env: str | None = None,
    timeout: float | None = None,
) -> "TextClassifier | winner.OptimizedPrompt":
    """Open a saved classifier, probe or prompt, whichever command or class saved it.

    Args:
        run: A run folder, or a saved model's folder.
        pvp: The PVP, or several, where a subclass could not be saved as a template.
        endpoint: The URL of the server, if the run's model is served. The one that the run records
            is never used unless it is named here.
        max_calls: The most requests to send to `endpoint`.
        concurrency: Requests to send to `endpoint` at once. By default 4.
        api_key_env: The environment variable that holds the key for `endpoint`.
        timeout: The seconds that one request to `endpoint` may take. By default 120.

    Returns:
        A scikit-learn classifier, with `predict`, `predict_proba`, `classes_` and `save`. For
        written answers, an object whose `predict` answers one row or many.

    Example:
        >>> load(zero_shot().run).predict_proba(["A joy.", "A bore."]).shape
        (2, 2)
    """
    server = server_at(endpoint, max_calls, concurrency, api_key_env, timeout)
    if (saved := find_any_model(run)).manifest["kind"] in winner.KINDS:
        return winner.open_winner(saved, server)

    from promptkit.training.estimator import TextClassifier  # scikit-learn is slow to import.

    saved = as_classifier(saved, run, [pvp] if isinstance(pvp, PVP) else pvp or [])
    with reached_at(saved, server):
        if saved.manifest.get("kind") == "prompt":
            from promptkit.methods.finetune.classifier import PromptClassifier

            return PromptClassifier._from_saved(saved)
        predictor, origin = open_predictor(saved, method_loaders), read_origin(saved)
    if saved.manifest["kind"] == "probe":
        from promptkit.methods.ccs.classifier import ProbeClassifier

        return ProbeClassifier()._adopt(predictor, saved)
    if "estimate" not in origin:
        return TextClassifier()._adopt(predictor, saved)

    from promptkit.methods.fit.classifier import FitClassifier

    fitted = FitClassifier(**origin["settings"])._adopt(predictor, saved)
    fitted.chosen_, fitted.estimate_ = origin["chosen"], origin["estimate"]
    fitted.suspects_ = origin.get("suspects", [])
    return fitted
