"""What a CCS score must be read against."""

import numpy as np

_CEILING_C = 0.1


def contrasts(states: np.ndarray) -> np.ndarray:
    """Each statement's state less the mean of its set: half the pair's difference, for two."""
    return states - states.mean(axis=-2, keepdims=True)


def top_components(states: np.ndarray) -> np.ndarray:
    """TPC: (problems, hidden) first principal components of (problems, rows, labels, hidden)."""
    flat = contrasts(states).reshape(len(states), -1, states.shape[-1]).astype(np.float64)
    # There are fewer rows than dimensions, so the Gram matrix is the smaller problem.
    top = np.linalg.eigh(flat @ flat.transpose(0, 2, 1))[1][:, :, -1]
    return np.einsum("pr,prh->ph", top, flat).astype(np.float32)


def random_directions(shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    return generator.standard_normal(shape, dtype=np.float32)


def calibrated(scores: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """Zero-shot scores less each label's median, which assumes that the classes are even."""

    def centred(values: np.ndarray) -> np.ndarray:
        return values - values.mean(axis=1, keepdims=True)

    return centred(scores) - np.median(centred(unlabelled), axis=0)


def supervised(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The labels that logistic regression gives to (rows, labels, hidden) `test` states."""
    from sklearn.linear_model import LogisticRegression

    def features(states: np.ndarray) -> np.ndarray:
        return (states[:, 1:] - states[:, :1]).reshape(len(states), -1)

    learner = LogisticRegression(C=_CEILING_C, max_iter=10_000)
    return learner.fit(features(train), labels).predict(features(test))
