"""What the out-of-fold answers say: the accuracy to expect, and which labels look wrong."""

from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import softmax

from promptkit.data.diagnostics import diagnose
from promptkit.data.targets import targets
from promptkit.errors import listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.fit.fitted import Fitted, text_digest
from promptkit.methods.fit.memory import OUTLIER_SHARE
from promptkit.methods.fit.options import HARD_ROWS
from promptkit.methods.fit.readings import Readings
from promptkit.methods.shared.predictions import answer
from promptkit.methods.shared.row_results import row_id
from promptkit.selection.estimate import estimate
from promptkit.training.labels_used import EXCERPT_LENGTH

_SUSPECT_MARGIN = 2.0
"""With several labels a row most answers are a little off, so a suspect's logit must pass this."""


class Findings(TypedDict):
    """The fields of a `Result` that `fit` works out from the training rows."""

    chosen: JsonObject
    estimate: NotRequired[JsonObject]
    suspects: list[JsonObject]
    details: JsonObject


def review(
    readings: Readings, fitted: Fitted, logits: np.ndarray, chosen: JsonObject
) -> tuple[Fitted, Findings]:
    """The model with its suspects recorded, and the findings from the rows' held-out `logits`."""
    task, rows = fitted.task, [*readings.rows, *readings.outliers]
    details = _blank_row_details(readings)
    if not readings.rows:
        return fitted, Findings(chosen=chosen, suspects=[], details=details)
    embeddings = readings.embeddings("rows")
    similarity = fitted.memory.look_up(embeddings, skip_self=True)[:, 0]
    log_probs = fitted.from_logits(logits, embeddings, similarity)
    if readings.outliers:  # No learner has seen these.
        log_probs = np.concatenate([log_probs, fitted.log_probs(readings.outliers)])
    gold = targets(rows, task)
    _warn_of_rare_classes(readings, gold)
    odds_against = _odds_against_label(log_probs, gold, readings)
    suspects = [n for n in np.argsort(-odds_against, kind="stable") if odds_against[n] > 0]
    key = "labels" if task.multi_label else "label"
    listing = [
        {
            "id": row_id(rows[n]),
            "given": list(rows[n].labels or ()) if task.multi_label else rows[n].label,
            "suggested": answer(log_probs[n], task)[key],
            "text": rows[n].text[:EXCERPT_LENGTH],
        }
        for n in suspects
    ]
    details["confusion"] = diagnose(rows, log_probs, task)["confusion"]
    accuracy = estimate(log_probs, gold if task.multi_label else gold.argmax(1), task.labels)
    held_out = {text_digest(rows[n]): log_probs[n].round(4).tolist() for n in suspects}
    findings = Findings(chosen=chosen, estimate=accuracy, suspects=listing, details=details)
    return replace(fitted, held_out=held_out), findings


def _odds_against_label(log_probs: np.ndarray, gold: np.ndarray, readings: Readings) -> np.ndarray:
    """Each row's log-odds against its label. Above zero, it is a suspect."""
    # A class's only row cannot be checked, since no other row shows what the class is.
    checkable = gold.sum(axis=0) > 1
    if readings.task.multi_label:
        logits = log_probs - np.log(-np.expm1(np.minimum(log_probs, -1e-9)))
        return (logits * (1 - 2 * gold) * checkable).max(axis=1) - _SUSPECT_MARGIN
    labels, classes = gold.argmax(axis=1), len(readings.whole_task.classes)
    # Some rows of every class lie beyond the cut, which is no reason to doubt their labels.
    checkable = checkable[labels] & (log_probs.argmax(axis=1) < classes)
    return (log_probs.max(axis=1) - log_probs[range(len(labels)), labels]) * checkable


def _warn_of_rare_classes(readings: Readings, gold: np.ndarray) -> None:
    task = readings.whole_task
    counts = dict(zip(task.classes, gold.sum(axis=0), strict=False))
    if single := [label for label, count in counts.items() if count == 1]:
        warn(
            f"Only one labelled row has {listed(single)}. Correct any that is misspelt. The "
            "estimate is low for such a class, since its row is judged with no other to learn from."
        )
    if unseen := [label for label, count in counts.items() if not count]:
        warn(
            f"No labelled row has {listed(unseen)}. Such a class is known by its name and "
            "description alone, and the estimate does not cover its rows."
        )


def _blank_row_details(readings: Readings) -> JsonObject:
    """What the blank rows show that the labelled ones cannot. Warns if the two sets differ."""
    if not readings.blanks:
        return {}
    memory, blanks = readings.memory, readings.embeddings("blanks")
    unlike = float((memory.inlier_logit(memory.look_up(blanks)[:, 0]) < 0).mean())
    counts = {"read": len(blanks), "learnt_from": len(readings.pool) * readings.has_pool}
    if not readings.rows:
        return {"blank_rows": counts}
    chance = max(OUTLIER_SHARE, 1 / (len(readings.rows) + 1))
    if unlike > 2 * chance and not readings.whole_task.none_label:
        warn(
            f"{unlike:.0%} of the blank rows look unlike anything labelled ({chance:.0%} would by "
            "chance), and the estimate does not cover them. predict marks them to check. Label "
            "some, or name an answer for them with --none-label."
        )
    if readings.has_pool and readings.can_validate:
        choice = readings.choice
        confidence = softmax(choice.left_out, axis=1).max(axis=1)
        pool_confidence = softmax(choice.heads.logits(readings.pool_views), axis=1).max(axis=1)
        standard_error = confidence.std() / np.sqrt(len(confidence))
        if pool_confidence.mean() - confidence.mean() > 0.1 + 2 * standard_error:
            warn(f"The labelled rows are harder than the blank ones. {HARD_ROWS}")
    return {"blank_rows": {**counts, "unlike": unlike}}
