"""Contrast-consistent search (Burns, Ye, Klein and Steinhardt, 2023), many problems at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.optim.adamw import adamw

from promptkit.methods.ccs.probes.readout import Readout
from promptkit.models import devices

RESTARTS = 10
STEPS = 1000
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.01
# The MLP is that of the authors' public code, and so is its rate.
MLP_WIDTH, MLP_LEARNING_RATE = 100, 0.001
_USUAL_ADAMW: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


def ccs_loss(truth: Tensor, present: Tensor | None = None) -> Tensor:
    """(..., sets, answers) probabilities that each statement is true, to (...) losses.

    They should sum to one, and all but the largest should be zero. With two answers the second
    term is the paper's min(p+, p-) squared. `present` is 0 for a statement that is missing.
    """
    if present is not None:
        truth = truth * present
    total = truth.sum(dim=-1)
    losses = (total - 1) ** 2 + (total - truth.amax(dim=-1)) ** 2
    if present is None:
        return losses.mean(dim=-1)
    return (losses * present[..., 0]).sum(dim=-1) / present[..., 0].sum(dim=-1)


def constant_loss(answers: int) -> float:
    """The loss of the best probe that ignores its input: 0.2 for two answers."""
    return (answers - 1) ** 2 / (answers**2 + (answers - 1) ** 2)


def loss_on(states: np.ndarray, readout: Readout) -> np.ndarray:
    """(problems,) losses on (problems, ..., answers, hidden) states. NaN if there are none."""
    truth = torch.as_tensor(readout.truth(states)).flatten(1, -2)
    return ccs_loss(truth.nan_to_num(), ~truth.isnan()).numpy()


def starting_points(size: int, restarts: int, seed: int) -> Tensor:
    """(restarts, size), on the unit sphere."""
    points = torch.randn(restarts, size, generator=torch.Generator().manual_seed(seed))
    return points / points.norm(dim=1, keepdim=True)


def descend(
    weights: Sequence[Tensor], losses: Callable[[], Tensor], steps: int, rate: float
) -> Tensor:
    """Train in place, and return the last losses.

    AdamW works on each coordinate alone, so one optimiser on the summed losses takes the very
    steps that separate ones would.
    """
    optimizer = torch.optim.AdamW(weights, rate, weight_decay=WEIGHT_DECAY, fused=True)
    with torch.enable_grad():
        for _ in range(steps):
            optimizer.zero_grad()
            losses().sum().backward()
            optimizer.step()
    with torch.no_grad():
        return losses()


@torch.no_grad()
def fit_ccs(
    states: np.ndarray,
    seed: int,
    restarts: int = RESTARTS,
    steps: int = STEPS,
    *,
    start: Readout | None = None,
) -> Readout:
    """Fit (problems, ..., answers, hidden) normalised states, keeping each one's best restart.

    A `start` takes the place of the random restarts.
    At these sizes autograd and an optimiser object cost more than the sums, so it uses neither.
    """
    inputs, present = _inputs(states)
    # Each answer's statements lie together, so that sums over answers run along whole rows.
    columns = inputs.unflatten(-1, (-1, states.shape[-2])).transpose(2, 3).flatten(2).contiguous()
    rows = columns.mT.contiguous()
    counted = (
        torch.ones_like(inputs[:, :1, :: states.shape[-2]]) if present is None else present[..., 0]
    )
    weights = (2 * counted / counted.sum(dim=-1, keepdim=True))[:, :, None]
    if start is None:
        probes = starting_points(inputs.shape[1], restarts, seed).to(inputs)
        probes = probes.repeat(len(inputs), 1, 1)
    else:
        probes = pad(torch.as_tensor(start.weights), (0, 1))[:, None].to(inputs)
    gradient, mean, square = (torch.zeros_like(probes) for _ in range(3))
    state = [probes], [gradient], [mean], [square], list[Tensor](), [probes.new_zeros(())]
    for _ in range(steps):
        truth = torch.bmm(probes, columns).sigmoid_().unflatten(-1, (states.shape[-2], -1))
        total, top = truth.sum(dim=2, keepdim=True), truth.amax(dim=2, keepdim=True)
        is_top = (truth - top).sign_().add_(1)
        below = 1 - is_top / is_top.sum(dim=2, keepdim=True)
        slope = (total - 1).addcmul(total - top, below).mul_(weights).mul_(truth * (1 - truth))
        torch.bmm(slope.flatten(2), rows, out=gradient)
        adamw(*state, fused=True, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, **_USUAL_ADAMW)
    truth = torch.bmm(probes, inputs).sigmoid().unflatten(-1, (-1, states.shape[-2]))
    chosen = probes[torch.arange(len(probes)), ccs_loss(truth, present).argmin(dim=1)].cpu().numpy()
    return Readout(chosen[:, :-1], chosen[:, -1])


def mlp_starting_points(hidden: int, restarts: int, seed: int) -> list[Tensor]:
    """Both layers, with their biases last, drawn as torch draws a Linear."""
    generator = torch.Generator().manual_seed(seed)
    return [
        (2 * torch.rand(restarts, width, size + 1, generator=generator) - 1) / size**0.5
        for width, size in ((MLP_WIDTH, hidden), (1, MLP_WIDTH))
    ]


def fit_mlp(states: np.ndarray, seed: int, restarts: int = RESTARTS, steps: int = STEPS) -> Readout:
    """`fit_ccs` with one hidden layer in the probe, for one problem at a time."""

    def one(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, present = _inputs(own[None])
        starts = mlp_starting_points(own.shape[-1], restarts, seed)
        first, second = (start.to(inputs).requires_grad_() for start in starts)

        def losses() -> Tensor:
            features = pad((first @ inputs[0]).relu(), (0, 0, 0, 1), value=1.0)
            truth = (second @ features).sigmoid().view(1, restarts, -1, own.shape[-2])
            return ccs_loss(truth, present)

        best = descend([first, second], losses, steps, MLP_LEARNING_RATE).argmin()
        return first[best].T.detach().cpu().numpy(), second[best, 0].detach().cpu().numpy()

    hidden, last = map(np.stack, zip(*map(one, states), strict=True))
    return Readout(last[:, :-1], last[:, -1], hidden)


def _inputs(states: np.ndarray) -> tuple[Tensor, Tensor | None]:
    """(problems, hidden + 1, statements), and which of those are present if not all are."""
    sets = torch.as_tensor(states, device=devices.device()).flatten(1, -3)
    missing = sets[..., 0].isnan()
    inputs = pad(sets.nan_to_num().flatten(1, 2), (0, 1), value=1.0).transpose(1, 2).contiguous()
    return inputs, (~missing[:, None]).to(inputs) if missing.any() else None
