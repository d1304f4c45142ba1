"""Contrast-consistent search (Burns, Ye, Klein and Steinhardt, 2023), many problems at once."""

from dataclasses import dataclass

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor

RESTARTS = 10
STEPS = 1000
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Directions:
    weights: np.ndarray
    """(problems, hidden)"""
    biases: np.ndarray
    """(problems,)"""


def ccs_loss(truth: Tensor) -> Tensor:
    """(..., rows, labels) probabilities that each statement is true, to (...) losses.

    They should sum to one, and all but the largest should be zero. With two labels the second
    term is the paper's min(p+, p-) squared.
    """
    total = truth.sum(dim=-1)
    return ((total - 1) ** 2 + (total - truth.amax(dim=-1)) ** 2).mean(dim=-1)


def constant_loss(labels: int) -> float:
    """The loss of the best probe that ignores its input: 0.2 for two labels."""
    return (labels - 1) ** 2 / (labels**2 + (labels - 1) ** 2)


def starting_points(hidden: int, restarts: int, seed: int) -> Tensor:
    """(restarts, hidden + 1) on the unit sphere. The last coordinate is the bias."""
    points = torch.randn(restarts, hidden + 1, generator=torch.Generator().manual_seed(seed))
    return points / points.norm(dim=1, keepdim=True)


def fit_ccs(
    states: np.ndarray, seed: int, restarts: int = RESTARTS, steps: int = STEPS
) -> Directions:
    """Fit (problems, rows, labels, hidden) normalised states, keeping each one's best restart.

    AdamW works on each coordinate alone, so one optimiser on the summed losses takes the very
    steps that separate ones would.
    """
    problems, rows, labels, hidden = states.shape
    device = PartialState().device
    flat = torch.as_tensor(states, device=device).reshape(problems, rows * labels, hidden)
    inputs = torch.nn.functional.pad(flat, (0, 1), value=1.0).transpose(1, 2).contiguous()
    start = starting_points(hidden, restarts, seed).to(inputs)
    probes = start.repeat(problems, 1, 1).requires_grad_()
    optimizer = torch.optim.AdamW([probes], LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def losses() -> Tensor:
        return ccs_loss(torch.bmm(probes, inputs).sigmoid().unflatten(-1, (rows, labels)))

    with torch.enable_grad():
        for _ in range(steps):
            optimizer.zero_grad()
            losses().sum().backward()
            optimizer.step()
    with torch.no_grad():
        best = probes[torch.arange(problems), losses().argmin(dim=1)].cpu().numpy()
    return Directions(best[:, :-1], best[:, -1])


def held_out_loss(states: np.ndarray, directions: Directions) -> np.ndarray:
    """(problems,) losses on (problems, rows, labels, hidden) states."""
    logits = np.einsum("prlh,ph->prl", states, directions.weights)
    return ccs_loss(torch.as_tensor(logits + directions.biases[:, None, None]).sigmoid()).numpy()
