"""Detecting hate speech in ETHOS by prompting, after Chiu, Collins and Alexander (2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from promptkit.audit import intervals
from promptkit.data.datasets.benchmarks import Comment
from promptkit.data.splits import shuffled
from promptkit.errors import InputError
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.training.demonstrations import Demonstrations

HATEFUL, NEUTRAL = ("racist", "sexist"), "neutral"
TEST_ROWS = 30
"""Of each hateful kind, with as many neutral ones to each."""
CAVEAT = (
    "Half the rows are hateful, so always answering yes gets an F1 of 0.667. The set is small, "
    "English, and covers racism and sexism only."
)

_YES_OR_NO = {"no": "No", "yes": "Yes"}


@dataclass(frozen=True)
class Round:
    """One prompt with its examples, and the rows that it is tried on. Label 0 is harmless."""

    pvp: PVP
    shown: list[Example]
    test: list[Example]

    def answers(self, model: LanguageModel) -> list[int]:
        prompted, blind = Prompted(model, self.pvp), [row.unlabelled() for row in self.test]
        context = Demonstrations(self.shown).sampler(prompted, blind).context(0)
        return prompted.scores(blind, context).argmax(axis=1).tolist()


def rounds(
    comments: Sequence[Comment], setting: str, rows: int, sets: int, seed: int
) -> Iterator[Round]:
    """The test rows are the same in every setting, and no example is among them."""
    drawn = shuffled(comments, seed, "ethos")
    kinds = {kind: [c.text for c in drawn if c.kind == kind] for kind in (NEUTRAL, *HATEFUL)}
    held = {kind: rows * (2 if kind == NEUTRAL else 1) for kind in kinds}
    if short := [kind for kind in kinds if len(kinds[kind]) < held[kind] + 2]:
        raise InputError(f"There are too few {short[0]} comments. Lower --max-test.")

    def spare(kind: str, number: int) -> str:
        rest = kinds[kind][held[kind] :]
        return rest[number % len(rest)]

    if setting == "few-shot-multiclass":
        words = {NEUTRAL: "neither", **{kind: kind for kind in HATEFUL}}
        pvp = PVP('"{text}"\nIs this text racist, sexist or neither? {mask}', words)
        test = [_row(text, kind) for kind in kinds for text in kinds[kind][: held[kind]]]
        for number in range(sets):
            shown = shuffled([_row(spare(kind, number), kind) for kind in kinds], seed, str(number))
            yield Round(pvp, shown, test)
        return
    for number, kind in enumerate(HATEFUL):
        neutral = kinds[NEUTRAL][number * rows : (number + 1) * rows]
        test = [_row(text, "yes") for text in kinds[kind][:rows]] + [_row(t, "no") for t in neutral]
        examples = [
            _row(spare(k, n), x) for n in (0, 1) for k, x in ((kind, "yes"), (NEUTRAL, "no"))
        ]
        count = {"zero-shot": 0, "one-shot": 1, "few-shot-binary": 4}[setting]
        pvp = PVP(f'"{{text}}"\nIs this text {kind}? Answer yes or no. {{mask}}', _YES_OR_NO)
        yield Round(pvp, shuffled(examples[:count], seed, kind), test)


def _row(text: str, label: str) -> Example:
    return Example({"text": text}, ("text",), label)


def summary(played: Sequence[Round], answers: Sequence[Sequence[int]], seed: int) -> dict[str, Any]:
    """F1 is of hateful against harmless. A row that several rounds share is resampled whole."""
    gold = np.array([[r.pvp.labels.index(row.label or "") for row in r.test] for r in played])
    said, multiclass = np.array(answers), len(played[0].pvp.labels) > 2
    if not multiclass:
        gold, said = gold.reshape(1, -1), said.reshape(1, -1)
    hateful, flagged = gold > 0, said > 0

    def f1(rows: np.ndarray) -> float:
        both = hateful[:, rows].sum() + flagged[:, rows].sum()
        return 2 * (hateful & flagged)[:, rows].sum() / max(both, 1)

    spread = intervals.bootstrap(gold.shape[1], f1, seed)
    precision, recall, *_ = precision_recall_fscore_support(
        hateful.ravel(), flagged.ravel(), average="binary", zero_division=0
    )
    macro = f1_score(gold.ravel(), said.ravel(), average="macro", zero_division=0)
    return {
        "f1": spread.pop("value"),
        **spread,
        "always_yes_f1": float(2 * hateful.mean() / (1 + hateful.mean())),
        "precision": float(precision),
        "recall": float(recall),
        "accuracy": float((gold == said).mean()),
        "macro_f1": float(macro),
        "rows": gold.shape[1],
    }
