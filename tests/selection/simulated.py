"""Runs of two methods that are equally good, on rows and seeds that differ in difficulty."""

import numpy as np

from promptkit.data.row_metrics import row_terms
from promptkit.selection.paired import paired_gain

DESIGNS = ("same seeds", "other seeds", "sampled rows")


def two_runs(rng, metric, rows, seeds, seed_sd, sampled, classes):
    """(2, seeds, rows) terms. `seed_sd` is about how far a seed moves a method's accuracy."""
    pool = 3 * rows if sampled else rows
    # A row is hard for both methods, for one of them, or for one seed of one.
    noise = sum(rng.normal(size=size) for size in (pool, (2, 1, pool), (2, seeds, pool))) / 3**0.5
    skill = 0.6 + 3 * seed_sd * rng.normal(size=(2, seeds, 1))
    if metric in ("pearson", "spearman"):
        gold = rng.normal(size=pool)
        predicted = (0.4 + skill) * gold + noise
    else:
        shares = np.geomspace(6, 1, classes)  # The commonest class is six times the rarest.
        gold = rng.choice(classes, pool, p=shares / shares.sum())
        wrong = (gold + rng.integers(1, classes, noise.shape)) % classes
        predicted = np.where(noise < skill, gold, wrong)
    terms = np.full(noise.shape, np.nan)
    for seed in range(seeds):
        drawn = rng.permutation(pool)[:rows]
        for run in range(2):
            terms[run, seed, drawn] = row_terms(metric, gold[drawn], predicted[run, seed, drawn])
    return terms[:, :, ~np.isnan(terms).all(axis=(0, 1))]


def miss_rate(metric, design, rows, seeds, seed_sd, trials, classes=3):
    """The share of trials with p under 0.1. The design "rows alone" averages the seeds away."""
    rng, misses = np.random.default_rng(0), 0
    for _ in range(trials):
        sampled = design == "sampled rows"
        first, second = two_runs(rng, metric, rows, seeds, seed_sd, sampled, classes)
        if design == "rows alone":
            first, second = first.mean(axis=0), second.mean(axis=0)
        misses += paired_gain(first, second, design != "other seeds")["p_value"] < 0.1
    return misses / trials
