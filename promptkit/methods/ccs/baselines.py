"""Scoring answers, and the zero-shot baseline that a CCS score must be read against."""

from collections.abc import Sequence

import numpy as np

from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.ccs.choice import PERMUTATIONS, SIGNIFICANCE, leading_shares


def medians(scores: np.ndarray) -> np.ndarray:
    """Each label's median lead over a row's mean, from (rows, ..., labels) scores."""
    return np.nanmedian(scores - scores.mean(axis=-1, keepdims=True), axis=0)


def calibrated(scores: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """(rows, ..., labels) scores minus each label's median, which assumes even classes."""
    return scores - scores.mean(axis=-1, keepdims=True) - medians(unlabelled)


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


def against_chance(scores: np.ndarray, gold: np.ndarray, seed: int, sign_rule: str) -> JsonObject:
    """A few labels can be fitted by luck, so a probe must also beat chance on test rows."""
    if (p_value := chance_p_value(scores, gold, seed, sign_rule)) > SIGNIFICANCE:
        warn(
            f"Nothing was found that beats chance on the {len(gold)} test rows (p = {p_value:.2f})."
        )
    return {"test_p_value": p_value}


def by_template(credits: np.ndarray) -> np.ndarray:
    """Turn (..., rows, templates) credits into each template's accuracy, or NaN if it has none."""
    counts = (~np.isnan(credits)).sum(axis=-2)
    return np.nansum(credits, axis=-2) / np.where(counts, counts, np.nan)


def accuracy(credits: np.ndarray) -> float:
    """The mean of the templates' accuracies, from (rows, templates) credits."""
    accuracies = by_template(credits)
    return np.nan if np.isnan(accuracies).all() else float(accuracies[~np.isnan(accuracies)].mean())


def accuracies(named: Sequence[tuple[str, np.ndarray]], gold: np.ndarray) -> dict[str, float]:
    """Each name's mean accuracy over its (rows, templates, answers) scores, if it has one."""
    means = {
        name: np.mean([accuracy(credit(scores, gold)) for key, scores in named if key == name])
        for name in dict(named)
    }
    return {name: float(mean) for name, mean in means.items() if not np.isnan(mean)}
