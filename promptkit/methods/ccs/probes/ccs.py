"""Contrast-consistent search (Burns, Ye, Klein and Steinhardt, 2023), many problems at once."""

from functools import partial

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
_adamw_step = partial(adamw, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False)


def ccs_loss(probabilities: Tensor, present: Tensor) -> Tensor:
    """(..., sets, answers) probabilities that each statement is true, to (...) losses.

    They should sum to one, and all but the largest should be zero. With two answers the second
    term is the paper's min(p+, p-) squared. `present` is 0 for a statement that is missing.
    """
    probabilities = probabilities * present
    total = probabilities.sum(dim=-1)
    losses = (total - 1) ** 2 + (total - probabilities.amax(dim=-1)) ** 2
    return (losses * present[..., 0]).sum(dim=-1) / present[..., 0].sum(dim=-1)


def logit_gradient(p: Tensor, set_weights: Tensor) -> Tensor:
    """The gradient of `ccs_loss` by the logits z, from (..., answers, sets) p = sigmoid(z).

    A set's loss is l = (total - 1)^2 + (total - top)^2, with total = sum(p) and top = max(p).
    d total/dp is 1. d top/dp is `top_share`: 1 for the largest p, shared equally in a tie as in
    autograd, and 0 for the rest. The whole loss is L = sum(set_weights * l), so

        dl/dp = 2 (total - 1) + 2 (total - top) (1 - top_share)
        dL/dz = set_weights * dl/dp * p (1 - p)

    A missing statement must have p = 0. It then adds nothing to the total, and gets no gradient.
    """
    total, top = p.sum(dim=-2, keepdim=True), p.amax(dim=-2, keepdim=True)
    is_top = (p - top).sign_().add_(1)  # p == top, as floats.
    top_share = is_top / is_top.sum(dim=-2, keepdim=True)
    dl_dp = (total - 1).addcmul(total - top, 1 - top_share).mul_(2)
    return dl_dp.mul_(set_weights).mul_(p * (1 - p))


def constant_loss(answers: int) -> float:
    """The loss of the best probe that ignores its input: 0.2 for two answers."""
    return (answers - 1) ** 2 / (answers**2 + (answers - 1) ** 2)


def loss_on(states: np.ndarray, readout: Readout) -> np.ndarray:
    """(problems,) losses on (problems, ..., answers, hidden) states. NaN if there are none."""
    probabilities = torch.as_tensor(readout.probabilities(states)).flatten(1, -2)
    return ccs_loss(probabilities.nan_to_num(), ~probabilities.isnan()).numpy()


def starting_points(size: int, restarts: int, seed: int) -> Tensor:
    """(restarts, size), on the unit sphere."""
    points = torch.randn(restarts, size, generator=torch.Generator().manual_seed(seed))
    return points / points.norm(dim=1, keepdim=True)


@torch.no_grad()
def fit_ccs(
    states: np.ndarray,
    seed: int,
    restarts: int = RESTARTS,
    steps: int = STEPS,
    *,
    start: Readout | None = None,
    learning_rate: float = LEARNING_RATE,
) -> Readout:
    """Fit (problems, ..., answers, hidden) normalised states, keeping each one's best restart.

    A `start` replaces the random restarts. At these sizes autograd and an optimiser object cost
    more than the arithmetic, so a step uses neither: with logits z = w x, dL/dw = dL/dz x^T.
    """
    (inputs, present), answers = _inputs(states), states.shape[-2]
    # Statements are ordered by answer and then by set, so that sums over answers are vectorised.
    x = inputs.unflatten(-1, (-1, answers)).transpose(2, 3).flatten(2).contiguous()
    x_transposed = x.mT.contiguous()
    mask = present.mT.contiguous()
    set_weights = mask[:, :, :1] / mask[:, :, :1].sum(dim=-1, keepdim=True)
    if start is None:
        w = starting_points(x.shape[1], restarts, seed).to(x).repeat(len(x), 1, 1)
    else:
        w = pad(torch.as_tensor(start.weights), (0, 1))[:, None].to(x)
    gradient, first_moment, second_moment = (torch.zeros_like(w) for _ in range(3))
    state = [w], [gradient], [first_moment], [second_moment], list[Tensor](), [w.new_zeros(())]
    for _ in range(steps):
        p = torch.bmm(w, x).sigmoid_().unflatten(-1, (answers, -1)).mul_(mask)
        torch.bmm(logit_gradient(p, set_weights).flatten(2), x_transposed, out=gradient)
        _adamw_step(*state, fused=True, lr=learning_rate, weight_decay=WEIGHT_DECAY)
    losses = ccs_loss(torch.bmm(w, inputs).sigmoid().unflatten(-1, (-1, answers)), present)
    best = w[torch.arange(len(w)), losses.argmin(dim=1)].cpu().numpy()
    return Readout(best[:, :-1], best[:, -1])


def mlp_starting_points(hidden: int, restarts: int, seed: int) -> list[Tensor]:
    """Both layers, with their biases last, drawn as torch draws a Linear."""
    generator = torch.Generator().manual_seed(seed)
    return [
        (2 * torch.rand(restarts, width, size + 1, generator=generator) - 1) / size**0.5
        for width, size in ((MLP_WIDTH, hidden), (1, MLP_WIDTH))
    ]


def fit_mlp(states: np.ndarray, seed: int, restarts: int = RESTARTS, steps: int = STEPS) -> Readout:
    """`fit_ccs` with one hidden layer in the probe, for one problem at a time."""
    answers = states.shape[-2]

    def fit_problem(problem: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, present = _inputs(problem[None])
        starts = mlp_starting_points(problem.shape[-1], restarts, seed)
        first, second = layers = [start.to(inputs).requires_grad_() for start in starts]

        def losses() -> Tensor:
            features = pad((first @ inputs[0]).relu(), (0, 0, 0, 1), value=1.0)
            return ccs_loss((second @ features).sigmoid().view(1, restarts, -1, answers), present)

        # AdamW treats each coordinate alone, so one optimiser on the sum trains every restart.
        adam = torch.optim.AdamW(layers, MLP_LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        for _ in range(steps):
            adam.zero_grad()
            losses().sum().backward()
            adam.step()
        best = losses().argmin()
        return first[best].T.detach().cpu().numpy(), second[best, 0].detach().cpu().numpy()

    with torch.enable_grad():
        hidden, last = map(np.stack, zip(*map(fit_problem, states), strict=True))
    return Readout(last[:, :-1], last[:, -1], hidden)


def _inputs(states: np.ndarray) -> tuple[Tensor, Tensor]:
    """(problems, hidden + 1, statements) inputs, and a (problems, 1, sets, answers) 0/1 mask."""
    sets = torch.as_tensor(states, device=devices.device()).flatten(1, -3)
    inputs = pad(sets.nan_to_num().flatten(1, 2), (0, 1), value=1.0).transpose(1, 2).contiguous()
    return inputs, (~sets[:, None, ..., 0].isnan()).to(inputs)
