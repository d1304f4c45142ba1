"""Scoring answers, and the zero-shot baseline that a CCS score must be read against."""

import numpy as np

from promptkit.methods.ccs.choice import PERMUTATIONS, leading_shares


def calibrated(scores: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """(rows, ..., labels) scores less each label's median, which assumes even classes."""

    def centred(values: np.ndarray) -> np.ndarray:
        return values - values.mean(axis=-1, keepdims=True)

    return centred(scores) - np.nanmedian(centred(unlabelled), axis=0)


def credit(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """(rows, templates): 1 where the gold answer leads, a share in a tie, and NaN where skipped."""
    shares = leading_shares(scores)[np.arange(len(gold)), :, gold]
    return np.where(np.isnan(scores[..., 0]), np.nan, shares)


def chance_p_value(scores: np.ndarray, gold: np.ndarray, seed: int, sign_rule: str) -> float:
    """How often shuffled labels earn (rows, templates, answers) scores as much credit."""
    answers, rows = range(scores.shape[-1]), np.arange(len(gold))
    table = np.stack([np.nansum(credit(scores, np.full_like(gold, a)), axis=1) for a in answers])
    generator, earned = np.random.default_rng(seed), table[gold, rows].sum()
    shuffles = (table[generator.permutation(gold), rows].sum() for _ in range(PERMUTATIONS))
    share = (1 + sum(own >= earned - 1e-9 for own in shuffles)) / (PERMUTATIONS + 1)
    # A sign that was set by these very labels had two tries.
    return min(1.0, float(share) * (2 if sign_rule == "best-of-two" else 1))


def by_template(credits: np.ndarray) -> np.ndarray:
    """Turn (..., rows, templates) credits into each template's accuracy, or NaN if it has none."""
    counts = (~np.isnan(credits)).sum(axis=-2)
    return np.nansum(credits, axis=-2) / np.where(counts, counts, np.nan)


def accuracy(credits: np.ndarray) -> float:
    """The mean of the templates' accuracies, from (rows, templates) credits."""
    scored = by_template(credits)
    scored = scored[~np.isnan(scored)]
    return float(scored.mean()) if len(scored) else np.nan
