"""The best ways to give each label one word, from precomputed logits."""

import numpy as np

BEAM = 200
_EXHAUSTIVE = 20_000


def best_combinations(
    scores: np.ndarray, tokens: np.ndarray, labels: np.ndarray, keep: int, beam: int = BEAM
) -> np.ndarray:
    """(keep, labels) candidate numbers, best by accuracy and then log-loss. No token is reused.

    `tokens` is (labels, candidates) and `scores` (labels, candidates, rows). This is a beam
    search over the labels in turn, which judges a partial choice on the rows of the labels that it
    covers. With few enough combinations none is dropped on the way, and the result is exact.
    """
    classes, width, rows = scores.shape
    exact = width**classes <= _EXHAUSTIVE
    chosen = np.zeros((1, 0), dtype=int)
    # For each choice and row: the gold label's score, the best other, and the logsumexp of all.
    gold, rival, total = (np.full((1, rows), -np.inf, dtype=scores.dtype) for _ in range(3))
    for label in range(classes):
        word_scores, is_gold, covered = scores[label][None], labels == label, labels <= label
        gold = np.where(is_gold, word_scores, gold[:, None])
        rival = np.maximum(rival[:, None], np.where(is_gold, -np.inf, word_scores))
        total = np.logaddexp(total[:, None], word_scores)
        wrong = (gold <= rival)[..., covered].sum(axis=-1)
        loss = (total[..., covered] - gold[..., covered]).sum(axis=-1)
        taken = tokens[np.arange(label), chosen]
        free = np.argwhere(~(taken[:, None, :] == tokens[label][None, :, None]).any(axis=-1))
        parent, word = free[np.lexsort((loss[tuple(free.T)], wrong[tuple(free.T)]))].T
        size = keep if label == classes - 1 else len(free) if exact else max(beam, keep, width)
        parent, word = parent[:size], word[:size]
        chosen = np.column_stack([chosen[parent], word])
        gold, rival, total = gold[parent, word], rival[parent, word], total[parent, word]
    return chosen


def best_pairs(scores: np.ndarray, tokens: np.ndarray, values: np.ndarray, keep: int) -> np.ndarray:
    """For regression: (keep, 2) choices, by the correlation of p(high) with the rows' values."""
    high = 1 / (1 + np.exp(scores[0][:, None] - scores[1][None]))
    high, values = high - high.mean(axis=-1, keepdims=True), values - values.mean()
    correlation = high @ values / (np.linalg.norm(high, axis=-1) * np.linalg.norm(values) + 1e-12)
    free = np.argwhere(tokens[0][:, None] != tokens[1][None])
    return free[np.argsort(-correlation[tuple(free.T)], kind="stable")[:keep]]
