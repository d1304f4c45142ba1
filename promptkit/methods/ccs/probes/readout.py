"""Fitted probes, many side by side: one for each layer, resample or other problem."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

# With no labels to set it, scores of unit spread are read as logits of this size.
UNLABELLED_SCALE = 2.0


@dataclass(frozen=True)
class Readout:
    """A fitted probe for each of several problems, which turns hidden states into scores."""

    weights: np.ndarray
    """(problems, features)"""
    biases: np.ndarray | None = None
    """(problems,), from a CCS probe. They shift the probabilities, but never which one leads."""
    hidden: np.ndarray | None = None
    """(problems, hidden + 1, features): an MLP's first layer, with its bias last."""
    priors: np.ndarray | None = None
    """(problems, answers): a supervised probe's intercept for each answer."""

    def scores(self, states: np.ndarray) -> np.ndarray:
        """(problems, ..., answers, hidden) states to (problems, ..., answers)."""
        flat = states.reshape(len(states), -1, states.shape[-1])
        if self.hidden is not None:
            flat = np.maximum(flat @ self.hidden[:, :-1] + self.hidden[:, -1:], 0)
        scores = (flat @ self.weights[:, :, None]).reshape(len(self.weights), -1, states.shape[-2])
        if self.priors is not None:
            scores = scores + self.priors[:, None]
        return scores.reshape(len(scores), *states.shape[1:-1])

    def probabilities(self, states: np.ndarray) -> np.ndarray:
        """Each statement's probability of being true, before any sign is chosen."""
        scores = self.scores(states)
        if self.biases is None:
            return expit(UNLABELLED_SCALE * scores)
        return expit(scores + self.biases.reshape(-1, *[1] * (scores.ndim - 1)))

    def spread(self, states: np.ndarray) -> np.ndarray:
        """(problems,): the s.d. of the scores about the mean of their contrast set."""
        scores = self.scores(states)
        contrasts = scores - scores.mean(axis=-1, keepdims=True)
        return np.nanstd(contrasts.reshape(len(scores), -1), axis=1)

    def unit(self, states: np.ndarray) -> "Readout":
        """Scaled to a spread of one on `states`, or to zero where they have none."""
        spread = self.spread(states)
        return self.scaled(np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))

    def scaled(self, factors: np.ndarray | float) -> "Readout":
        column = np.asarray(factors, np.float32).reshape(-1, 1)
        priors = None if self.priors is None else column * self.priors
        return replace(self, weights=column * self.weights, biases=None, priors=priors)

    def at(self, problem: int) -> "Readout":
        return Readout(**{name: a[problem : problem + 1] for name, a in self.arrays().items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}
