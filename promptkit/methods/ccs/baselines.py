"""Scoring answers, and the zero-shot baseline that a CCS score must be read against."""

import numpy as np

from promptkit.methods.ccs.choice import PERMUTATIONS, leading_shares


def calibrated(scores: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """(rows, ..., labels) scores minus each label's median, which assumes even classes."""
    medians = np.nanmedian(unlabelled - unlabelled.mean(axis=-1, keepdims=True), axis=0)
    return scores - scores.mean(axis=-1, keepdims=True) - medians


def credit(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """(rows, templates): 1 where the gold answer leads, a share in a tie, and NaN where skipped."""
    shares = leading_shares(scores)[np.arange(len(gold)), :, gold]
    return np.where(np.isnan(scores[..., 0]), np.nan, shares)


def chance_p_value(scores: np.ndarray, gold: np.ndarray, seed: int, sign_rule: str) -> float:
    """Permutation test of the total credit of (rows, templates, answers) scores."""
    answers, rows = range(scores.shape[-1]), np.arange(len(gold))
    table = np.stack([np.nansum(credit(scores, np.full_like(gold, a)), axis=1) for a in answers])
    generator, earned = np.random.default_rng(seed), table[gold, rows].sum()
    shuffles = (table[generator.permutation(gold), rows].sum() for _ in range(PERMUTATIONS))
    p_value = (1 + sum(total >= earned - 1e-9 for total in shuffles)) / (PERMUTATIONS + 1)
    # best-of-two tried both signs on these very labels, so its p-value is doubled.
    return min(1.0, float(p_value) * (2 if sign_rule == "best-of-two" else 1))


def by_template(credits: np.ndarray) -> np.ndarray:
    """Turn (..., rows, templates) credits into each template's accuracy, or NaN if it has none."""
    counts = (~np.isnan(credits)).sum(axis=-2)
    return np.nansum(credits, axis=-2) / np.where(counts, counts, np.nan)


def accuracy(credits: np.ndarray) -> float:
    """The mean of the templates' accuracies, from (rows, templates) credits."""
    accuracies = by_template(credits)
    return np.nan if np.isnan(accuracies).all() else float(accuracies[~np.isnan(accuracies)].mean())
