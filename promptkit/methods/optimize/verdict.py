"""Whether a search or tuning helped: its result beside the given prompt, on unseen rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.methods.optimize.grading import Outcome, row_results, warn_of_unanswered
from promptkit.methods.optimize.setup import AnswerSetup, Split
from promptkit.methods.shared.execution import Job
from promptkit.prompts.chat import PROMPT_FILE, as_text
from promptkit.runs.results import Result
from promptkit.selection.paired import NO_GAIN, Gain, paired_gain, score_interval

_LISTED_ROWS, _LISTED_CHARACTERS = 10, 400


def scores_of(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([outcome.score for outcome in outcomes])


def result(
    setup: AnswerSetup,
    split: Split,
    job: Job,
    given: Sequence[Outcome],
    winner: Sequence[Outcome],
    pasted: Sequence[Outcome],
    in_words: Callable[[Gain, str], str],
    is_unchanged: bool = False,
) -> Result:
    """One seed's result, from the outcomes of three prompts on the split's judging rows.

    `pasted` is prompt.json, which lacks what the winner does for each row. `in_words` writes the
    verdict from the gain, and from a clause that gives the figures.
    """
    rows, are_test_rows = split.judging, bool(setup.data.test)
    if not is_unchanged:
        warn_of_unanswered(given, " from the given prompt")
    before, after, pasted_scores = map(scores_of, (given, winner, pasted))
    gain, pasted_gain = (
        NO_GAIN if is_unchanged else paired_gain(scores, before)
        for scores in (after, pasted_scores)
    )

    def listed(sign: int) -> list[JsonObject]:
        changes = sign * (after - before)
        return [
            {
                "id": as_text(rows[n].id),
                "input": rows[n].text[:_LISTED_CHARACTERS],
                "right_answer": as_text(rows[n].answer)[:_LISTED_CHARACTERS],
                "before": given[n].reply.text[:_LISTED_CHARACTERS],
                "after": winner[n].reply.text[:_LISTED_CHARACTERS],
            }
            for n in np.argsort(-changes, kind="stable")[:_LISTED_ROWS]
            if changes[n] > 0
        ]

    where = f"{len(rows)} {'test' if are_test_rows else 'held-out'} rows"
    figures = (
        f"it scores {after.mean():.3f} against your prompt's {before.mean():.3f} on {where}, a "
        f"gain of {gain['mean']:+.3f} (90% interval {gain['low']:+.3f} to {gain['high']:+.3f})"
    )
    unchanged = (
        "Nothing was clearly better, so your prompt is handed back unchanged. It scores "
        f"{before.mean():.3f} on {where}."
    )
    details = {
        "verdict": unchanged if is_unchanged else in_words(gain, figures),
        "given": {"score": float(before.mean())},
        "pasted": {"score": float(pasted_scores.mean()), "gain": pasted_gain},
        "gain": gain,
        "better": listed(1),
        "worse": listed(-1),
        "metric": setup.metric.name,
        "prompt_file": str(job.folder / PROMPT_FILE),
    }
    used, unanswered = setup.labels_used(split.labelled), warn_of_unanswered(winner) or None
    judged = Result(used.count, details=details, n_seen=split.seen or None)
    score, (low, high) = float(after.mean()), score_interval(after)
    if are_test_rows:
        judged = replace(judged, row_results=row_results(rows, winner), n_unanswered=unanswered)
        return replace(judged, metrics={"score": score}, n_test=len(rows))
    return replace(judged, estimate={"accuracy": score, "low": low, "high": high})
