"""The rows for `suggest`: one from the middle of each group of similar rows."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from promptkit.data import guesses
from promptkit.data.targets import confidences_of
from promptkit.methods.fit.fitted import Fitted
from promptkit.methods.fit.readings import LENGTH
from promptkit.methods.fit.views import embed_rows
from promptkit.methods.loading import method_loaders
from promptkit.methods.shared import language
from promptkit.models.weights import Embedder
from promptkit.prompts.example import Example
from promptkit.runs.trials import Trials
from promptkit.training.loading import open_predictor
from promptkit.training.predictor import Saved

_UNSURE_SHARE = 1 / 3


def pick(
    saved: Saved | None,
    blanks: Sequence[Example],
    labelled: Sequence[Example],
    count: int,
    embedder_name: str | None,
    seed: int,
) -> list[tuple[Example, str]]:
    """`count` blank rows, each with a reason. With a model, from its least confident third."""
    predictor = open_predictor(saved, method_loaders) if saved else None
    fitted = predictor if isinstance(predictor, Fitted) else None
    reasons = [guesses.TYPICAL] * len(blanks)
    if predictor:
        task, score = predictor.task, fitted.with_evidence if fitted else predictor.log_probs
        scores = Trials().scores("answers", blanks, score)
        log_probs, evidence = np.hsplit(scores, [len(task.labels)])
        confidence = np.nan_to_num(confidences_of(log_probs, task.multi_label))
        # Without a none label, the model's confidence about an outlier means nothing.
        unlike = fitted.memory.inlier_logit(evidence[:, 0]) < 0 if fitted else confidence < 0
        order = np.argsort(np.where(unlike & (not task.none_label), 0, confidence), kind="stable")
        order = order[: max(count, round(_UNSURE_SHARE * len(blanks)))]
        blanks, labelled = [blanks[n] for n in order], []
        reasons = [guesses.UNLIKE if unlike[n] else guesses.UNSURE for n in order]
    if fitted and not embedder_name:
        embedder = fitted.frozen.embedder
    else:
        code = language.language_of(blanks)
        embedder = Embedder(language.embedder_for(code, embedder_name), LENGTH)
    embeddings = Trials().scores("embedding", [*blanks, *labelled], partial(embed_rows, embedder))
    chosen = _typical(embeddings.mean(axis=1), len(blanks), min(count, len(blanks)), seed)
    return [(blanks[n], reasons[n]) for n in chosen]


def _typical(embeddings: np.ndarray, blank_count: int, count: int, seed: int) -> list[int]:
    """The indices of `count` blank rows, each near a cluster's centre, largest cluster first.

    The blank rows come first in `embeddings`. Clusters that hold labelled rows are picked last.
    """
    clusters = min(len(embeddings), count + min(len(embeddings) - blank_count, 4 * count))
    k_means = KMeans(clusters, n_init=max(1, 100 // clusters), random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore"):  # Different texts may be embedded alike.
        k_means.fit(embeddings)
    blank_sizes = np.bincount(k_means.labels_[:blank_count], minlength=clusters)
    labelled_sizes = np.bincount(k_means.labels_[blank_count:], minlength=clusters)
    picked_clusters = np.lexsort((-blank_sizes, labelled_sizes))[:count]
    distances = k_means.transform(embeddings[:blank_count]).T[picked_clusters]
    return linear_sum_assignment(distances)[1].tolist()
