"""Detecting hate speech in ETHOS by prompting, after Chiu, Collins and Alexander (2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from promptkit.audit import intervals
from promptkit.audit.options import HateSpeechEffort
from promptkit.audit.shared import Row, metrics_of, run_inputs, save_tables
from promptkit.data.datasets.benchmarks import Comment
from promptkit.data.splits import shuffled
from promptkit.data.targets import answered
from promptkit.errors import InputError
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots
from promptkit.models.options import IN_CONTEXT_LENGTH, Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.demonstrations import Demonstrations

HATEFUL, NEUTRAL = ("racist", "sexist"), "neutral"
TEST_ROWS = 30
"""Test comments of each hateful kind. Each kind is matched by as many neutral ones."""
VARIANT = "the likeliest answer word; a comment that gets no answer counts as wrong"
CAVEAT = (
    "Half the rows are hateful, so always answering yes gets an F1 of 0.667. The set is small and "
    "English, and only {} comments were asked about."
)

_UNANSWERED = -1
_MULTICLASS = "few-shot-multiclass"
_YES_OR_NO = {"no": "No", "yes": "Yes"}


def audit(
    data: str | Path,
    comments: list[Comment],
    options: Model,
    settings: list[str],
    chosen_kinds: list[str],
    max_test: int | None,
    run: Run,
) -> Result:
    """Try each setting on `max_test` of the comments that were read from `data`.

    `chosen_kinds` are the kinds of hate that the user named, if any. Each is also reported alone.
    """
    model = open_model(options, ScoresSlots, "audit hate-speech", IN_CONTEXT_LENGTH)
    effort, kinds = HateSpeechEffort.at(run.effort), chosen_kinds or HATEFUL
    per_kind = TEST_ROWS if max_test is None else max_test // (2 * len(kinds))
    n_test, sets = 2 * len(kinds) * per_kind, effort.example_sets

    def work(job: Job) -> Result:
        shown, unanswered, by_kind = set[str](), set[str](), list[Row]()

        def evaluate(setting: str) -> Row:
            rounds = list(make_rounds(comments, setting, per_kind, sets, job.seed, kinds))
            answers = job.trials.map(setting, range(len(rounds)), lambda n: rounds[n].ask(model))
            for n, (round_, labels) in enumerate(zip(rounds, answers, strict=True)):
                shown.update(row.text for row in round_.examples)
                pairs = zip(round_.test, labels, strict=True)
                unanswered.update(row.text for row, label in pairs if label == _UNANSWERED)
                if chosen_kinds and setting != _MULTICLASS:
                    scores = summary([round_], [labels], job.seed)
                    by_kind.append({"setting": setting, "kind": kinds[n], **scores})
            return {"setting": setting, **summary(rounds, answers, job.seed)}

        rows = list(map(evaluate, settings))
        f1s = {s.replace("-", "_"): row["f1"] for s, row in zip(settings, rows, strict=True)}
        f1s["always_yes"] = rows[0]["always_yes_f1"]
        metrics, caveat = metrics_of(f1s, *f1s, prefix="f1_"), CAVEAT.format(" and ".join(kinds))
        tables = save_tables(job, {"hate_speech": rows, "categories": by_kind})
        details = {"variant": VARIANT, "caveat": caveat, "tables": tables}
        n_unanswered = len(unanswered) or None
        return Result(
            len(shown), metrics=metrics, n_test=n_test, n_unanswered=n_unanswered, details=details
        )

    inputs, models = run_inputs([data], comments, "Mollas et al. 2022"), {"model": options}
    recorded = {"settings": settings, "max_test": max_test, "categories": chosen_kinds}
    passes = sum(sets if setting == _MULTICLASS else 1 for setting in settings)
    calls = len(run.seeds) * passes * n_test
    return execute("audit-hate-speech", inputs, models, recorded, run, work, effort, None, calls)


@dataclass(frozen=True)
class Round:
    """One prompt with its solved examples, and the rows it is tried on. Label 0 is harmless."""

    pvp: PVP
    examples: list[Example]
    test: list[Example]

    def ask(self, model: ScoresSlots) -> list[int]:
        """The model's label number for each test row, or `_UNANSWERED`."""
        prompted, rows = ask(model, self.pvp), [row.unlabelled() for row in self.test]
        context = Demonstrations(self.examples).sampler(prompted, rows).context(0)
        scores = prompted.scores(rows, context)
        return np.where(answered(scores), scores.argmax(axis=1), _UNANSWERED).tolist()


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

    if setting == _MULTICLASS:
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
    hateful, unanswered = gold > 0, predicted == _UNANSWERED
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
