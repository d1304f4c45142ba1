"""Whether the search helped: its winner beside the given prompt, on rows that shaped neither."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from promptkit.data.answer_tasks import AnswerRow
from promptkit.json_types import JsonObject
from promptkit.methods.optimize.grading import Outcome
from promptkit.prompts.chat import as_text
from promptkit.selection.paired import NO_GAIN, Gain, paired_gain

_LISTED_ROWS, _LISTED_CHARACTERS = 10, 400


class Verdict(TypedDict):
    verdict: str
    given: JsonObject
    pasted: JsonObject
    gain: Gain
    better: list[JsonObject]
    worse: list[JsonObject]


def scores_of(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([outcome.score for outcome in outcomes])


def compare(
    rows: Sequence[AnswerRow],
    rows_name: str,
    given: Sequence[Outcome],
    winner: Sequence[Outcome],
    pasted: Sequence[Outcome],
    is_unchanged: bool,
) -> Verdict:
    """`pasted` are the outcomes of prompt.json, which lacks what the winner does for each row."""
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

    where = f"{len(rows)} {rows_name}"
    return Verdict(
        verdict=_in_words(float(before.mean()), gain, where, is_unchanged),
        given={"score": float(before.mean())},
        pasted={"score": float(pasted_scores.mean()), "gain": pasted_gain},
        gain=gain,
        better=listed(1),
        worse=listed(-1),
    )


def _in_words(given_score: float, gain: Gain, where: str, is_unchanged: bool) -> str:
    if is_unchanged:
        return (
            "Nothing was clearly better, so your prompt is handed back unchanged. It scores "
            f"{given_score:.3f} on {where}."
        )
    figures = (
        f"it scores {given_score + gain['mean']:.3f} against your prompt's {given_score:.3f} on "
        f"{where}, a gain of {gain['mean']:+.3f} (90% interval {gain['low']:+.3f} to "
        f"{gain['high']:+.3f})"
    )
    if gain["low"] > 0:
        return f"The new prompt is better: {figures}."
    advice = "More test rows would tell." if gain["mean"] > 0 else "Keep your prompt."
    return f"The new prompt led in the search, but that is not confirmed: {figures}. {advice}"
