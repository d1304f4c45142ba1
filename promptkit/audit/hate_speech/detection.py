"""Detecting hate speech in ETHOS by prompting, after Chiu, Collins and Alexander (2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from promptkit.audit import intervals
from promptkit.audit.inputs import inputs, save_tables
from promptkit.audit.options import HateSpeechEffort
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
_YES_OR_NO = {"no": "No", "yes": "Yes"}


def audit(
    data: str | Path,
    found: list[Comment],
    model: Model,
    names: list[str],
    asked: list[str],
    most: int | None,
    run: Run,
) -> Result:
    """Try each named setting on `most` of the comments `found` in `data`.

    `asked` are the hateful kinds, if the user chose them. Each then gets figures of its own.
    """
    audited = open_model(model, ScoresSlots, "audit hate-speech", IN_CONTEXT_LENGTH)
    effort = HateSpeechEffort.at(run.effort)
    kinds = asked or HATEFUL
    each = TEST_ROWS if most is None else most // (2 * len(kinds))

    def work(job: Job) -> Result:
        shown: set[str] = set()
        unanswered: set[str] = set()
        by_kind: list[dict[str, Any]] = []

        def play(name: str) -> dict[str, Any]:
            played = list(rounds(found, name, each, effort.example_sets, job.seed, kinds))
            answers = job.trials.map(name, range(len(played)), lambda n: played[n].answers(audited))
            shown.update(row.text for one in played for row in one.shown)
            for one, said in zip(played, answers, strict=True):
                both = zip(one.test, said, strict=True)
                unanswered.update(row.text for row, label in both if label == _UNANSWERED)
            if name != "few-shot-multiclass":
                for kind, one, said in zip(asked, played, answers, strict=False):
                    by_kind.append(
                        {"setting": name, "kind": kind, **summary([one], [said], job.seed)}
                    )
            return {"setting": name, **summary(played, answers, job.seed)}

        rows = list(map(play, names))
        metrics = {f"f1_{row['setting'].replace('-', '_')}": row["f1"] for row in rows}
        metrics["f1_always_yes"] = rows[0]["always_yes_f1"]
        tables = save_tables(job, {"hate_speech": rows, "categories": by_kind})
        details = {
            "variant": VARIANT,
            "caveat": CAVEAT.format(" and ".join(kinds)),
            "tables": tables,
        }
        counts = {"n_test": rows[0]["rows"], "n_unanswered": len(unanswered) or None}
        return Result(len(shown), metrics=metrics, details=details, **counts)

    read, given = inputs([data], found, "Mollas et al. 2022"), {"settings": names, "max_test": most}
    given["categories"] = asked
    passes = sum(effort.example_sets if name == "few-shot-multiclass" else 1 for name in names)
    models, calls = {"model": model}, len(run.seeds) * passes * 2 * len(kinds) * each
    return execute("audit-hate-speech", read, models, given, run, work, effort, most_calls=calls)


@dataclass(frozen=True)
class Round:
    """One prompt with its examples, and the rows that it is tried on. Label 0 is harmless."""

    pvp: PVP
    shown: list[Example]
    test: list[Example]

    def answers(self, model: ScoresSlots) -> list[int]:
        """Each test row's label number, or `_UNANSWERED`."""
        prompted, blind = ask(model, self.pvp), [row.unlabelled() for row in self.test]
        context = Demonstrations(self.shown).sampler(prompted, blind).context(0)
        scores = prompted.scores(blind, context)
        return np.where(answered(scores), scores.argmax(axis=1), _UNANSWERED).tolist()


def rounds(
    comments: Sequence[Comment],
    setting: str,
    rows: int,
    sets: int,
    seed: int,
    hateful: Sequence[str] = HATEFUL,
) -> Iterator[Round]:
    """A setting's prompts. Every setting has the same test rows, and no example is among them."""
    drawn = shuffled(comments, seed, "ethos")
    kinds = {kind: [c.text for c in drawn if c.kind == kind] for kind in (NEUTRAL, *hateful)}
    held = {kind: rows * (len(hateful) if kind == NEUTRAL else 1) for kind in kinds}
    if short := [kind for kind in kinds if len(kinds[kind]) < held[kind] + 2]:
        raise InputError(
            f"There are too few {short[0]} comments. Lower --max-test, or name fewer --categories."
        )

    def spare(kind: str, number: int) -> str:
        rest = kinds[kind][held[kind] :]
        return rest[number % len(rest)]

    if setting == "few-shot-multiclass":
        words = {NEUTRAL: "neither", **{kind: kind for kind in hateful}}
        pvp = PVP(f'"{{text}}"\nIs this text {", ".join(hateful)} or neither? {{mask}}', words)
        test = [_row(text, kind) for kind in kinds for text in kinds[kind][: held[kind]]]
        for number in range(sets):
            shown = shuffled([_row(spare(kind, number), kind) for kind in kinds], seed, str(number))
            yield Round(pvp, shown, test)
        return
    for number, kind in enumerate(hateful):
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
    """A setting's scores, hateful against harmless. A row that rounds share is resampled whole."""
    gold = np.array([[r.pvp.labels.index(row.label or "") for row in r.test] for r in played])
    said, multiclass = np.array(answers), NEUTRAL in played[0].pvp.labels
    if not multiclass:
        gold, said = gold.reshape(1, -1), said.reshape(1, -1)
    hateful, unanswered = gold > 0, said == _UNANSWERED
    # No answer is wrong either way: a miss on a hateful row, and a false alarm on a harmless one.
    flagged = np.where(unanswered, ~hateful, said > 0)

    def f1(rows: np.ndarray) -> float:
        both = hateful[:, rows].sum() + flagged[:, rows].sum()
        return 2 * (hateful & flagged)[:, rows].sum() / max(both, 1)

    spread = intervals.bootstrap(gold.shape[1], f1, seed)
    precision, recall, *_ = precision_recall_fscore_support(
        hateful.ravel(), flagged.ravel(), average="binary", zero_division=0
    )
    macro = f1_score(
        gold.ravel(), said.ravel(), labels=np.unique(gold), average="macro", zero_division=0
    )
    return {
        "f1": spread.pop("value"),
        **spread,
        "always_yes_f1": float(2 * hateful.mean() / (1 + hateful.mean())),
        "precision": float(precision),
        "recall": float(recall),
        "accuracy": float((gold == said).mean()),
        "macro_f1": float(macro),
        "rows": gold.shape[1],
        "answers": said.size - int(unanswered.sum()),
        "unanswered": int(unanswered.sum()),
    }
