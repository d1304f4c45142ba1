"""The probes other than CCS. Each takes (problems, rows, templates, answers, hidden) states."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from promptkit.methods.ccs.probes.ccs import WEIGHT_DECAY, starting_points
from promptkit.methods.ccs.probes.readout import Readout
from promptkit.models import devices

BSS_RESTARTS, BSS_STEPS, BSS_LEARNING_RATE = 20, 20, 0.1
VINC_NEGATIVE_WEIGHT = 0.5
LOGISTIC_C = 0.1

# A feature this large is all but unpenalised, as an intercept should be.
_INTERCEPT = 100.0


def contrasts(states: np.ndarray) -> np.ndarray:
    """(problems, templates, contrasts, hidden): a pair's difference, or with more answers each
    statement minus the mean of its set."""
    if states.shape[-2] == 2:
        gaps = states[..., 1:, :] - states[..., :1, :]
    else:
        gaps = states - states.mean(axis=-2, keepdims=True)
    return gaps.swapaxes(1, 2).reshape(len(states), states.shape[2], -1, states.shape[-1])


def top_components(states: np.ndarray) -> Readout:
    """The paper's TPC probe: the top principal component of the contrasts."""

    def component(gaps: np.ndarray) -> np.ndarray:
        flat = gaps[~np.isnan(gaps[..., 0])].astype(np.float64)
        if len(flat) >= flat.shape[1]:
            return np.linalg.eigh(flat.T @ flat)[1][:, -1]
        return np.linalg.eigh(flat @ flat.T)[1][:, -1] @ flat

    return Readout(np.array(list(map(component, contrasts(states))), np.float32))


def bss_loss(scores: Tensor, present: Tensor, answers: int) -> Tensor:
    """(..., templates, contrasts) to (...): each side's variance, as a share of the total.

    A pair's side is its sign. With more answers, each set's highest statement is on one side.
    """
    sets = scores.unflatten(-1, (-1, answers if answers > 2 else 1))
    upper = (sets == sets.amax(dim=-1, keepdim=True)).flatten(-2) if answers > 2 else scores >= 0

    def variance(mask: Tensor) -> Tensor:
        count = mask.sum(dim=-1, keepdim=True)
        mean = (scores * mask).sum(dim=-1, keepdim=True) / count.clamp(min=1)
        return (((scores - mean) * mask) ** 2).sum(dim=-1) / (count[..., 0] - 1).clamp(min=1)

    total = variance(present).clamp(min=1e-12)
    sides = (present & ~upper, present & upper)
    # A side too small to have a variance counts as no split at all.
    shares = [torch.where(side.sum(dim=-1) > 1, variance(side) / total, 1.0) for side in sides]
    return (shares[0] + shares[1]).mean(dim=-1)


def fit_bss(states: np.ndarray, seed: int) -> Readout:
    """Bimodal salience search: the direction along which the contrasts form two tight groups."""
    gaps = torch.as_tensor(contrasts(states), device=devices.device())
    present, inputs = ~gaps[:, None, ..., 0].isnan(), gaps.nan_to_num()
    start = starting_points(inputs.shape[-1], BSS_RESTARTS, seed).to(inputs)
    probes = start.repeat(len(inputs), 1, 1).requires_grad_()
    optimizer = torch.optim.AdamW([probes], BSS_LEARNING_RATE, weight_decay=WEIGHT_DECAY)

    def losses() -> Tensor:
        return bss_loss(torch.einsum("prh,ptch->prtc", probes, inputs), present, states.shape[-2])

    for _ in range(BSS_STEPS):
        optimizer.zero_grad()
        with torch.enable_grad():
            losses().sum().backward()
        optimizer.step()
        probes.data /= probes.data.norm(dim=-1, keepdim=True)
    best = losses().detach().argmin(dim=1)
    return Readout(probes.detach()[torch.arange(len(probes)), best].cpu().numpy())


def fit_vinc(states: np.ndarray) -> Readout:
    """EleutherAI's VINC: a direction on which templates agree and answers oppose each other."""

    def direction(sets: np.ndarray) -> np.ndarray:
        sets = sets[~np.isnan(sets[..., 0, 0]).all(axis=1)].astype(np.float64)
        present, answers = ~np.isnan(sets[..., 0, 0]), sets.shape[-2]
        flat = sets[present].reshape(-1, sets.shape[-1])
        # With fewer statements than dimensions, their span is the smaller problem.
        basis = np.linalg.qr(flat.T)[0] if len(flat) < flat.shape[1] else np.eye(flat.shape[1])
        sets = sets @ basis
        means = np.nanmean(sets, axis=1)
        residuals = (sets - means[:, None])[present].reshape(-1, basis.shape[1])
        means -= means.mean(axis=0)
        sums, flat = means.sum(axis=1), means.reshape(-1, basis.shape[1])
        across_templates = residuals.T @ residuals / len(residuals)
        across_answers = (sums.T @ sums - flat.T @ flat) / (len(means) * answers * (answers - 1))
        weight = VINC_NEGATIVE_WEIGHT
        objective = -(1 - weight) * across_templates - weight * across_answers
        return basis @ np.linalg.eigh(objective)[1][:, -1]

    return Readout(np.array(list(map(direction, states)), np.float32))


def _true_minus_false(sets: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """(differences, features): each set's true statement minus each of its false ones."""
    differences = sets[np.arange(len(gold)), :, gold][:, :, None] - sets
    is_false = np.arange(sets.shape[2]) != gold[:, None, None]
    return differences[is_false & ~np.isnan(sets[..., 0])]


def mass_mean(states: np.ndarray, gold: np.ndarray) -> Readout:
    """The mean true statement minus the mean false one (Marks and Tegmark, 2023)."""
    return Readout(np.stack([_true_minus_false(sets, gold).mean(axis=0) for sets in states]))


def fit_logistic(states: np.ndarray, gold: np.ndarray) -> Readout:
    """The supervised upper bound. For pairs, this is logistic regression on their differences."""
    answers, hidden = states.shape[-2:]
    one_hot = np.broadcast_to(_INTERCEPT * np.eye(answers), (*states.shape[1:-1], answers))

    def coefficients(sets: np.ndarray) -> np.ndarray:
        gaps = _true_minus_false(np.concatenate([sets, one_hot], axis=-1), gold)
        # Each difference enters both ways round, at half weight.
        learner = LogisticRegression(C=LOGISTIC_C / 2, fit_intercept=False, max_iter=10_000)
        return learner.fit(np.concatenate([gaps, -gaps]), np.repeat([1, 0], len(gaps))).coef_[0]

    weights = np.array(list(map(coefficients, states)), np.float32)
    return Readout(weights[:, :hidden], priors=_INTERCEPT * weights[:, hidden:])


def random_directions(states: np.ndarray, seed: int | list[int]) -> Readout:
    """The control that learns nothing: a Gaussian direction for each problem."""
    shape = (len(states), states.shape[-1])
    return Readout(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))
