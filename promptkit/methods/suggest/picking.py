"""The rows for `suggest`: one from the middle of each group of similar rows."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from promptkit.data import guesses
from promptkit.data.targets import sureness
from promptkit.methods.fit.fitted import Fitted
from promptkit.methods.fit.readings import LENGTH
from promptkit.methods.fit.views import embedded
from promptkit.methods.loading import LOADERS, open_predictor
from promptkit.methods.shared import language
from promptkit.models.weights import Embedder
from promptkit.prompts.example import Example
from promptkit.runs.trials import Trials
from promptkit.training.predictor import Saved

_UNSURE_SHARE = 1 / 3


def pick(
    saved: Saved | None,
    blanks: Sequence[Example],
    labelled: Sequence[Example],
    count: int,
    name: str | None,
    seed: int,
) -> list[tuple[Example, str]]:
    """So many of the blank rows, each with its reason. With a model, of its least sure third."""
    predictor = open_predictor(saved, LOADERS) if saved else None
    fitted, reasons = (
        predictor if isinstance(predictor, Fitted) else None,
        [guesses.TYPICAL] * len(blanks),
    )
    if predictor:
        task = predictor.task
        scores = Trials().scores(
            "answers", blanks, fitted.with_evidence if fitted else predictor.log_probs
        )
        sure = np.nan_to_num(sureness(scores[:, : len(task.labels)], task.multi_label))
        # Unless strays have an answer, the model's confidence in one means nothing.
        unlike = fitted.memory.fits(scores[:, len(task.labels)]) < 0 if fitted else sure < 0
        order = np.argsort(np.where(unlike & (not task.none_label), 0, sure), kind="stable")
        order = order[: max(count, round(_UNSURE_SHARE * len(blanks)))]
        blanks, labelled = [blanks[n] for n in order], []
        reasons = [guesses.UNLIKE if unlike[n] else guesses.UNSURE for n in order]
    if fitted and not name:
        embedder = fitted.frozen.embedder
    else:
        embedder = Embedder(language.embedder_for(language.language_of(blanks), name), LENGTH)
    embeddings = Trials().scores(
        "embedding", [*blanks, *labelled], lambda rows: embedded(embedder, rows)
    )
    chosen = _typical(embeddings.mean(axis=1), len(blanks), min(count, len(blanks)), seed)
    return [(blanks[n], reasons[n]) for n in chosen]


def _typical(embeddings: np.ndarray, blanks: int, count: int, seed: int) -> list[int]:
    """The numbers of `count` of the first `blanks` rows, those of the largest groups first.

    The other rows are labelled. Each may claim a group, which then needs no further label.
    """
    groups = min(len(embeddings), count + min(len(embeddings) - blanks, 4 * count))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Different texts may be embedded alike.
        fitted = KMeans(groups, n_init=max(1, 100 // groups), random_state=seed % 2**32).fit(
            embeddings
        )
    sizes, claims = (
        np.bincount(own, minlength=groups) for own in np.split(fitted.labels_, [blanks])
    )
    wanted = np.lexsort((-sizes, claims))[:count]
    distances = fitted.transform(embeddings[:blanks]).T[wanted]
    return linear_sum_assignment(distances)[1].tolist()
