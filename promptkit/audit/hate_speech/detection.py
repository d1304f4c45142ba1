"""Detecting hate speech in ETHOS by prompting, after Chiu, Collins and Alexander (2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from promptkit.audit import intervals
from promptkit.audit.shared import Row
from promptkit.data.datasets.benchmarks import Comment
from promptkit.data.splits import shuffled
from promptkit.data.targets import answered
from promptkit.errors import InputError
from promptkit.models.backends import ask
from promptkit.models.capabilities import ScoresSlots
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.training.demonstrations import Demonstrations

HATEFUL, NEUTRAL = ("racist", "sexist"), "neutral"
UNANSWERED = -1
MULTICLASS = "few-shot-multiclass"
_YES_OR_NO = {"no": "No", "yes": "Yes"}


@dataclass(frozen=True)
class Round:
    """One prompt with its solved examples, and the rows it is tried on. Label 0 is harmless."""

    pvp: PVP
    examples: list[Example]
    test: list[Example]

    def ask(self, model: ScoresSlots) -> list[int]:
        """The model's label number for each test row, or `UNANSWERED`."""
        prompted, rows = ask(model, self.pvp), [row.unlabelled() for row in self.test]
        context = Demonstrations(self.examples).sampler(prompted, rows).context(0)
        scores = prompted.scores(rows, context)
        return np.where(answered(scores), scores.argmax(axis=1), UNANSWERED).tolist()


def make_rounds(
    comments: Sequence[Comment],
    setting: str,
    per_kind: int,
    sets: int,
    seed: int,
    hateful: Sequence[str] = HATEFUL,
) -> Iterator[Round]:
    """A round for each of the multi-class setting's `sets` of examples, or else for each kind.

    Every setting has the same test rows, and no example is among them.
    """
    test, spare = {}, {}
    for kind in (NEUTRAL, *hateful):
        texts = [c.text for c in shuffled(comments, seed, "ethos") if c.kind == kind]
        size = per_kind * (len(hateful) if kind == NEUTRAL else 1)
        test[kind], spare[kind] = texts[:size], texts[size:]
        if len(spare[kind]) < 2:
            raise InputError(
                f"There are too few {kind} comments. Lower --max-test, or name fewer --categories."
            )

    if setting == MULTICLASS:
        words = {NEUTRAL: "neither", **{kind: kind for kind in hateful}}
        pvp = PVP(f'"{{text}}"\nIs this text {", ".join(hateful)} or neither? {{mask}}', words)
        rows = [_row(text, kind) for kind, texts in test.items() for text in texts]
        for number in range(sets):
            examples = [_row(texts[number % len(texts)], kind) for kind, texts in spare.items()]
            yield Round(pvp, shuffled(examples, seed, str(number)), rows)
        return
    count = {"zero-shot": 0, "one-shot": 1, "few-shot-binary": 4}[setting]
    for number, kind in enumerate(hateful):
        neutral = test[NEUTRAL][number * per_kind : (number + 1) * per_kind]
        rows = [_row(text, "yes") for text in test[kind]] + [_row(text, "no") for text in neutral]
        sides = {"yes": spare[kind], "no": spare[NEUTRAL]}
        examples = [_row(texts[n], label) for n in (0, 1) for label, texts in sides.items()]
        pvp = PVP(f'"{{text}}"\nIs this text {kind}? Answer yes or no. {{mask}}', _YES_OR_NO)
        yield Round(pvp, shuffled(examples[:count], seed, kind), rows)


def _row(text: str, label: str) -> Example:
    return Example({"text": text}, ("text",), label)


def summary(rounds: Sequence[Round], answers: Sequence[Sequence[int]], seed: int) -> Row:
    """The scores of hateful against harmless. The bootstrap keeps a row's answers together."""
    gold = np.array([[r.pvp.labels.index(row.label or "") for row in r.test] for r in rounds])
    predicted = np.array(answers)
    if NEUTRAL not in rounds[0].pvp.labels:  # Yes-or-no rounds have different rows.
        gold, predicted = gold.reshape(1, -1), predicted.reshape(1, -1)
    hateful, unanswered = gold > 0, predicted == UNANSWERED
    # No answer is wrong either way: a miss on a hateful row, and a false alarm on a harmless one.
    flagged = np.where(unanswered, ~hateful, predicted > 0)

    def f1(rows: np.ndarray) -> float:
        positives = hateful[:, rows].sum() + flagged[:, rows].sum()
        return 2 * (hateful & flagged)[:, rows].sum() / max(positives, 1)

    precision, recall, *_ = precision_recall_fscore_support(
        hateful.ravel(), flagged.ravel(), average="binary", zero_division=0
    )
    macro_f1 = f1_score(
        gold.ravel(), predicted.ravel(), labels=np.unique(gold), average="macro", zero_division=0
    )
    return {
        **intervals.bootstrap(gold.shape[1], f1, seed).columns("f1"),
        "always_yes_f1": float(2 * hateful.mean() / (1 + hateful.mean())),
        "precision": float(precision),
        "recall": float(recall),
        "accuracy": float((gold == predicted).mean()),
        "macro_f1": float(macro_f1),
        "rows": gold.shape[1],
        "answers": predicted.size - int(unanswered.sum()),
        "unanswered": int(unanswered.sum()),
    }
