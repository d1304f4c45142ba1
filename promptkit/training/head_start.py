"""Fitting a classifier's new head on its frozen body, before any tuning.

A random head would waste the first updates, and its gradients would spoil the body's features.
"""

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
def start_head(
    model: HeadModel, rows: Sequence[Cloze], targets: np.ndarray, multi_label: bool
) -> None:
    """Set the last layer to a logistic regression from the rows to their `targets`."""
    network = model.network
    layers = [(n, m) for n, m in network.named_modules() if isinstance(m, torch.nn.Linear)]
    last_name, last = layers[-1]
    if last.bias is None:  # A causal model's head reads every token, and is left as it is.
        return
    for name, layer in layers:
        if name.endswith(("pooler.dense", "classifier.dense")):
            # Nothing has trained these to keep a text's meaning, so they pass it on unchanged.
            torch.nn.init.eye_(layer.weight).mul_(0.5)
            torch.nn.init.zeros_(layer.bias)
    network.set_submodule(last_name, torch.nn.Identity())
    try:
        starts = progress(range(0, len(rows), CHUNK), "Fitting the head")
        features = np.concatenate([model.logits(rows[n : n + CHUNK]).cpu().numpy() for n in starts])
    finally:
        network.set_submodule(last_name, last)
    centre = features.mean(axis=0)
    # Dropout's noise grows with the features' mean, and must not swamp their differences.
    scale = np.sqrt(features.var(axis=0).sum() + _DROPOUT * centre @ centre) + 1e-9
    head = _regression((features - centre) / scale, targets, multi_label)
    last.weight.copy_(torch.as_tensor(head[:-1].T / scale))
    last.bias.copy_(torch.as_tensor(head[-1] - centre @ head[:-1] / scale))


def _regression(embeddings: np.ndarray, targets: np.ndarray, multi_label: bool) -> np.ndarray:
    """The weights, and then the biases. scikit-learn's regression takes no soft labels."""
    features = np.hstack([embeddings, np.ones((len(embeddings), 1))])
    shape = features.shape[1], targets.shape[1]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ (head := flat.reshape(shape))
        if multi_label:
            loss, predicted = (np.logaddexp(0, logits) - targets * logits).sum(), expit(logits)
        else:
            log_probs = normalised(logits)
            loss, predicted = -(targets * log_probs).sum(), np.exp(log_probs)
        gradient = features.T @ (predicted - targets) + 2 * _PENALTY * head
        return loss + _PENALTY * flat @ flat, gradient.ravel()

    start = np.zeros(shape).ravel()
    solution = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return solution.x.reshape(shape).astype(np.float32)
