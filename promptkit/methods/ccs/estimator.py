"""Any of the probes on activations that the user supplies, with scikit-learn's conventions."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from promptkit.errors import InputError, listed, require_choice
from promptkit.methods.ccs.choice import fitted_scale
from promptkit.methods.ccs.options import METHODS, NORMALISATIONS, SUPERVISED
from promptkit.methods.ccs.probe import load_arrays, save_arrays
from promptkit.methods.ccs.probes import ccs, methods
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.probes.readout import UNLABELLED_SCALE
from promptkit.runs import model_folder
from promptkit.runs.options import DEFAULT_SEED
from promptkit.training.predictor import find_any_model

KIND = "activation probe"


class ContrastProbe(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that finds which of a row's statements is true, from activations.

    An unsupervised method needs no labels to find its direction, but cannot tell which side is
    true. Until `fit` or `orient` is given some, `oriented_` is False and the sign is arbitrary.

    Args:
        method: ccs, ccs-mlp, tpc, bss or vinc, or the supervised mass-mean or logistic.
        normalisation: What removes the answer word's effect: paper, standard, leace or cluster.
        seed: The seed of the random starting points.

    Example:
        >>> import numpy as np
        >>> y = np.arange(40) % 2
        >>> X = np.random.default_rng(0).normal(size=(40, 2, 8))
        >>> X[np.arange(40), y, 0] += 10
        >>> ContrastProbe("tpc").fit(X).orient(X[:4], y[:4]).score(X, y)
        1.0
    """

    def __init__(
        self, method: str = "ccs", normalisation: str = "paper", seed: int = DEFAULT_SEED
    ) -> None:
        self.method, self.normalisation, self.seed = method, normalisation, seed

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> "ContrastProbe":
        """Learn the normalisation and the direction.

        Args:
            X: Activations, as (rows, answers, hidden) or (rows, templates, answers, hidden), with
                NaN where a template skips a row.
            y: Each row's true answer, from 0, or -1 if unknown. An unsupervised method reads it
                only to set the sign and the confidence.

        Returns:
            The probe itself.
        """
        require_choice("method", self.method, METHODS)
        require_choice("normalisation", self.normalisation, NORMALISATIONS)
        raw = _states(X)
        if (~np.isnan(raw[0, :, :, 0, 0])).sum(axis=0).min() < 2:
            raise InputError("A probe needs two rows or more for each template.")
        gold = _gold(y, raw)
        if self.method in SUPERVISED and not (gold >= 0).any():
            raise InputError(f"{self.method} is supervised, so it needs y.")
        self.normalisers_ = Normalisers.fit(self.normalisation, raw)
        states = self.normalisers_(raw)
        self.readout_ = methods.fit(self.method, states, self.seed, gold)
        self.scale_ = float(UNLABELLED_SCALE / (self.readout_.spread(states)[0] or np.inf))
        self.classes_, self.oriented_ = np.arange(raw.shape[3]), False
        return self.orient(X, gold) if (gold >= 0).any() else self

    def orient(self, X: ArrayLike, y: ArrayLike) -> "ContrastProbe":
        """Set a fitted probe's sign and confidence from a few labelled rows.

        Args:
            X: Activations, with the templates, answers and hidden size that `fit` saw.
            y: Each row's true answer, from 0, or -1 if unknown.

        Returns:
            The probe itself.
        """
        gold, scores = _gold(y, _states(X)), self._scores(X)
        if not (gold >= 0).any():
            raise InputError("No row of y has a label.")
        spread = float(np.nanstd(scores - scores.mean(axis=1, keepdims=True))) or np.inf
        self.scale_ = fitted_scale(scores[gold >= 0] / spread, gold[gold >= 0]) / spread
        self.oriented_ = True
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Give (rows, answers) logits or, for two answers, the second's minus the first's."""
        scores = self.scale_ * self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each answer's probability of being the true one.

        Args:
            X: Activations, with the templates, answers and hidden size that `fit` saw.

        Returns:
            (rows, answers) probabilities, which sum to 1 in each row.
        """
        scores = self._scores(X)  # First, as it refuses a probe that is not fitted.
        return softmax(self.scale_ * scores, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Say which of each row's answers is true.

        Args:
            X: Activations, with the templates, answers and hidden size that `fit` saw.

        Returns:
            The likeliest answer's number for each row, from 0, or -1 if every template skips it.
        """
        skipped = np.isnan(_states(X)[0, :, :, 0, 0]).all(axis=1)
        return np.where(skipped, -1, self.predict_proba(X).argmax(axis=1))

    def loss(self, X: ArrayLike) -> float:
        """Measure CCS's loss of consistency and confidence, which needs no label.

        Args:
            X: Activations, with the templates, answers and hidden size that `fit` saw.

        Returns:
            The mean loss. For two answers, the best probe that ignores its input gets 0.2.
        """
        return float(ccs.loss_on(self._normalised(X), self.readout_)[0])

    def save(self, folder: str | Path) -> None:
        """Write the fitted probe as JSON and safetensors, with nothing pickled.

        Args:
            folder: Where to write it. A probe that was saved there before is replaced.
        """
        check_is_fitted(self)
        manifest = {"kind": KIND, "settings": self.get_params()}
        manifest |= {"scale": self.scale_, "oriented": self.oriented_}
        with model_folder.replacing(Path(folder)) as scratch:
            save_arrays(scratch, self.normalisers_, self.readout_)
            model_folder.write_manifest(scratch, manifest)

    @classmethod
    def load(cls, folder: str | Path) -> "ContrastProbe":
        """Open a probe that `save` wrote.

        Args:
            folder: The folder that was given to `save`.

        Returns:
            The fitted probe.
        """
        saved = find_any_model(folder)
        if (manifest := saved.manifest)["kind"] != KIND:
            raise InputError(f"{folder} holds no ContrastProbe. Open a run with promptkit.load.")
        probe = cls(**manifest["settings"])
        probe.normalisers_, probe.readout_ = load_arrays(saved.folder, probe.normalisation)
        probe.scale_, probe.oriented_ = manifest["scale"], manifest["oriented"]
        probe.classes_ = np.arange(len(probe.normalisers_.grid[0][0].means))
        return probe

    def _normalised(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        raw, fitted = _states(X), self.normalisers_.grid[0]
        if raw.shape[2:] != (expected := (len(fitted), *fitted[0].means.shape)):
            raise InputError(
                f"The probe was fitted on templates, answers and hidden sizes of "
                f"{listed(expected)}, and X has {listed(raw.shape[2:])}."
            )
        return self.normalisers_(raw)

    def _scores(self, X: ArrayLike) -> np.ndarray:
        """(rows, answers) scores, averaged over the templates that state each row."""
        scores = self.readout_.scores(self._normalised(X))[0].astype(float)
        return np.nansum(scores, axis=1) / np.maximum((~np.isnan(scores)).sum(axis=1), 1)


def _states(X: ArrayLike) -> np.ndarray:
    """`X`, checked, as one problem's (1, rows, templates, answers, hidden) states."""
    states = np.array(X.detach().cpu().float().numpy() if isinstance(X, Tensor) else X, np.float32)
    if states.ndim not in (3, 4) or states.shape[-2] < 2 or not states.size:
        raise InputError(
            f"X has the shape {states.shape}. Give (rows, answers, hidden) or (rows, templates, "
            "answers, hidden), with two answers or more: np.stack([negative, positive], axis=1)."
        )
    states = states[None] if states.ndim == 4 else states[None, :, None]
    missing = np.isnan(states)
    if np.isinf(states).any() or (missing.any(axis=(3, 4)) != missing.all(axis=(3, 4))).any():
        raise InputError("X holds infinities, or NaN in only part of a row's statements.")
    return states


def _gold(y: ArrayLike | None, states: np.ndarray) -> np.ndarray:
    rows, answers = states.shape[1], states.shape[3]
    gold = np.full(rows, -1) if y is None else np.asarray(y)
    if gold.shape != (rows,) or not np.isin(gold, range(-1, answers)).all():
        raise InputError(
            f"y must give each of the {rows} rows 0 to {answers - 1}, or -1 if unknown."
        )
    return gold.astype(int)
