"""What the out-of-fold answers say: the accuracy to expect, and which labels look wrong."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from promptkit.data.diagnostics import diagnose
from promptkit.data.targets import targets
from promptkit.errors import listed
from promptkit.feedback import warn
from promptkit.methods.fit.fitted import Fitted, text_key
from promptkit.methods.fit.memory import STRAY_SHARE, excerpt
from promptkit.methods.fit.options import HARD_ROWS
from promptkit.methods.fit.readings import Readings
from promptkit.methods.shared.predictions import answer
from promptkit.selection.estimate import estimate

_SURELY_WRONG = 2.0
"""With several labels a row most answers are a little off, so a suspect's logit must pass this."""


def review(readings: Readings, fitted: Fitted, logits: np.ndarray) -> tuple[Fitted, dict[str, Any]]:
    """A result's `estimate`, `suspects` and `details`, from the labelled rows' held-out `logits`.

    The model comes back knowing the suspects.
    """
    task, rows, details = fitted.task, [*readings.rows, *readings.strays], _blanks(readings)
    if not readings.rows:
        return fitted, {"suspects": [], "details": details}
    embeddings = readings.embeddings("rows")
    log_probs = fitted.finished(logits, embeddings, fitted.memory.look_up(embeddings, True)[:, 0])
    if readings.strays:  # No learner has seen these.
        log_probs = np.concatenate([log_probs, fitted.log_probs(readings.strays)])
    wanted = targets(rows, task)
    _warn_of_rare_classes(readings, wanted)
    doubts = _doubts(log_probs, wanted, readings)
    suspects = [n for n in np.argsort(-doubts, kind="stable") if doubts[n] > 0]
    key = "labels" if task.multi_label else "label"
    listing = [
        {
            "id": excerpt(rows[n])["id"],
            "given": list(rows[n].labels or ()) if task.multi_label else rows[n].label,
            "suggested": answer(log_probs[n], task)[key],
            "text": excerpt(rows[n])["text"],
        }
        for n in suspects
    ]
    details["confusion"] = diagnose(rows, log_probs, task)["confusion"]
    expected = estimate(log_probs, wanted if task.multi_label else wanted.argmax(1), task.labels)
    held_out = {text_key(rows[n]): log_probs[n].round(4).tolist() for n in suspects}
    facts = {"estimate": expected, "suspects": listing, "details": details}
    return replace(fitted, held_out=held_out), facts


def _doubts(log_probs: np.ndarray, wanted: np.ndarray, readings: Readings) -> np.ndarray:
    """Each row's log-odds against its own label. Above zero, it is a suspect."""
    # A class's only row cannot be checked, since no other row shows what the class is.
    checkable = wanted.sum(axis=0) > 1
    if readings.task.multi_label:
        logits = log_probs - np.log(-np.expm1(np.minimum(log_probs, -1e-9)))
        return (logits * (1 - 2 * wanted) * checkable).max(axis=1) - _SURELY_WRONG
    own, classes = wanted.argmax(axis=1), len(readings.whole_task.classes)
    # Some rows of every class lie beyond the cut, which is no reason to doubt their labels.
    checkable = checkable[own] & (log_probs.argmax(axis=1) < classes)
    return (log_probs.max(axis=1) - log_probs[range(len(own)), own]) * checkable


def _warn_of_rare_classes(readings: Readings, wanted: np.ndarray) -> None:
    task = readings.whole_task
    counts = dict(zip(task.classes, wanted.sum(axis=0), strict=False))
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


def _blanks(readings: Readings) -> dict[str, Any]:
    """What the blank rows show that the labelled ones cannot. Warns if the two sets differ."""
    if not readings.blanks:
        return {}
    memory, blanks = readings.memory, readings.embeddings("blanks")
    unlike = float((memory.fits(memory.look_up(blanks)[:, 0]) < 0).mean())
    found = {"read": len(blanks), "learnt_from": len(readings.pool) * readings.has_pool}
    if not readings.rows:
        return {"blank_rows": found}
    usual = max(STRAY_SHARE, 1 / (len(readings.rows) + 1))
    if unlike > 2 * usual and not readings.whole_task.none_label:
        warn(
            f"{unlike:.0%} of the blank rows look unlike anything labelled ({usual:.0%} would by "
            "chance), and the estimate does not cover them. predict marks them to check. Label "
            "some, or name an answer for them with --none-label."
        )
    if readings.has_pool and len(readings.judges):
        choice = readings.choice
        own, others = (
            softmax(logits, axis=1).max(axis=1)
            for logits in (choice.left_out, choice.heads.logits(readings.pool_views))
        )
        if others.mean() - own.mean() > 0.1 + 2 * own.std() / np.sqrt(len(own)):
            warn(f"The labelled rows are harder than the blank ones. {HARD_ROWS}")
    return {"blank_rows": {**found, "unlike": unlike}}
