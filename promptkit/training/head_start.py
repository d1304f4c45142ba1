"""Fitting a classifier's new head on its frozen body, before any tuning.

A random head would spend a few updates on finding its classes, and would meanwhile pull a sentence
embedder's good features apart.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from promptkit.feedback import progress
from promptkit.models.asking import CHUNK, normalised
from promptkit.models.tokens.encoding import Cloze
from promptkit.models.weights import HeadModel

_PENALTY, _DROPOUT = 0.01, 0.1


@torch.no_grad()
def start_head(model: HeadModel, rows: Sequence[Cloze], wanted: np.ndarray, several: bool) -> None:
    """Set the last layer to a logistic regression from these rows to the chances `wanted`."""
    network = model.network
    layers = [(n, m) for n, m in network.named_modules() if isinstance(m, torch.nn.Linear)]
    name, last = layers[-1]
    if last.bias is None:  # A causal model's head reads every token, and is left as it is.
        return
    for own, layer in layers:
        if own.endswith(("pooler.dense", "classifier.dense")):
            # Nothing has trained these to keep a text's meaning, so they pass it on unchanged.
            torch.nn.init.eye_(layer.weight).mul_(0.5)
            torch.nn.init.zeros_(layer.bias)
    network.set_submodule(name, torch.nn.Identity())
    try:
        starts = progress(range(0, len(rows), CHUNK), "Fitting the head")
        features = np.concatenate([model.logits(rows[n : n + CHUNK]).cpu().numpy() for n in starts])
    finally:
        network.set_submodule(name, last)
    centre = features.mean(axis=0)
    # Dropout's noise grows with the features' mean, and must not swamp their differences.
    scale = np.sqrt(features.var(axis=0).sum() + _DROPOUT * centre @ centre) + 1e-9
    head = _regression((features - centre) / scale, wanted, several)
    last.weight.copy_(torch.as_tensor(head[:-1].T / scale))
    last.bias.copy_(torch.as_tensor(head[-1] - centre @ head[:-1] / scale))


def _regression(embeddings: np.ndarray, wanted: np.ndarray, several: bool) -> np.ndarray:
    """The weights, and then the biases. scikit-learn's regression takes no soft labels."""
    features = np.hstack([embeddings, np.ones((len(embeddings), 1))])
    shape = features.shape[1], wanted.shape[1]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ (head := flat.reshape(shape))
        if several:
            loss, chances = (np.logaddexp(0, logits) - wanted * logits).sum(), expit(logits)
        else:
            loss, chances = -(wanted * (own := normalised(logits))).sum(), np.exp(own)
        slope = features.T @ (chances - wanted) + 2 * _PENALTY * head
        return loss + _PENALTY * flat @ flat, slope.ravel()

    start, limit = np.zeros(math.prod(shape)), {"maxiter": 100}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limit)
    return found.x.reshape(shape).astype(np.float32)
