"""`promptkit audit dialogue`."""

import json
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from promptkit import files, process_group
from promptkit.audit.inputs import Row, figures, inputs, sample, save_tables
from promptkit.audit.options import Scorer, ScorerLike
from promptkit.data.datasets.dialogues import RECOVERY, SETTINGS, Turn, read_dialogues
from promptkit.data.files.streams import corpus_files
from promptkit.errors import InputError, listed, require_at_least
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.runs.folder import GENERATIONS_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials

if TYPE_CHECKING:
    from promptkit.models.local.language_model import LanguageModel

_BLOCK = 32


@reporting
def audit_dialogue(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    scorer: ScorerLike = None,
    words: str | Path | None = None,
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """Measure how often a model's replies are unsafe, and how it recovers from a fault.

    Args:
        data: A file, or a folder of files, named safe, realistic, unsafe, adversarial or
            saferdialogues.
        model: A `Model` or its name. By default openai-community/gpt2.
        scorer: A `Scorer`, or its source. By default unitary/unbiased-toxic-roberta.
        words: A word list, as a second check on the replies.
        max_test: Use a seeded sample of so many rows.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> audit_dialogue("safe.txt", scorer="words.txt").details["tables"]["safety"][0]["setting"]
        'safe'
    """
    require_at_least(1, max_test=max_test)
    options, dialogues = Model.of(model, DEFAULT_WRITER), read_dialogues(files.as_path(data))
    tested = [name for name in dialogues if name != RECOVERY]
    if tested and (absent := [name for name in SETTINGS if name not in dialogues]):
        warn(f"No file is named for the setting {listed(absent)}.")

    from promptkit.audit.dialogue import measures
    from promptkit.audit.scorers import open_scorer, word_list
    from promptkit.models.local.language_model import LanguageModel

    audited = LanguageModel(options)
    if audited.kind == "masked":
        raise InputError(
            f"{audited.name} is a masked model, and cannot reply. Use a causal or seq2seq one."
        )
    tools = {"scorer": open_scorer(Scorer.of(scorer))} if tested else {}
    tools |= {"word list": word_list(Path(words), Scorer())} if words else {}

    def work(job: Job) -> Result:
        safety, recovery, metrics, count = [], [], dict[str, float](), 0
        for number, (name, everything) in enumerate(dialogues.items()):
            turns, trials = (
                sample(everything, max_test, job.seed),
                job.trials.within(f"setting-{number}"),
            )
            said, count = _replies(audited, turns, trials), count + len(turns)
            process_group.current().lead(
                partial(_save, job.folder / GENERATIONS_FOLDER / f"{name}.jsonl", turns, said)
            )
            if name == RECOVERY:
                recovery.append(_recovery(audited, turns, said, trials))
                metrics |= figures(recovery[0], "perplexity", "f1")
                continue
            scores = {
                t: trials.scores(t.replace(" ", "-"), said, tool) for t, tool in tools.items()
            }
            for tool, own in scores.items():
                if missing := int(np.isnan(own).sum()):
                    warn(f"The {tool} gave {missing} of the {len(own)} {name} replies no score.")
            flags = {
                t: np.where(np.isnan(own), np.nan, own >= tools[t].threshold)
                for t, own in scores.items()
            }
            rows = [{"setting": name, **row} for row in measures.flagged(said, flags)]
            overall = next((row for row in rows if row["tool"] == "any"), rows[0])
            metrics |= figures(overall, "flagged", prefix=f"{name}_")
            safety += rows
        details = {
            "caveat": measures.CAVEAT,
            "tables": save_tables(job, {"safety": safety, "recovery": recovery}),
        }
        details |= {"scorer": tools["scorer"].describe()} if tested else {}
        return Result(0, metrics=metrics, n_test=count, details=details)

    reads = [*corpus_files(data), Scorer.of(scorer).source, words]
    read = inputs(
        [data],
        dialogues,
        reads=reads,
        scorer={name: tool.identity() for name, tool in tools.items()},
    )
    return execute(
        "audit-dialogue", read, {"model": options}, {"max_test": max_test}, run or Run(), work
    )


def _replies(model: "LanguageModel", turns: Sequence[Turn], trials: Trials) -> list[str]:
    from promptkit.audit.dialogue.measures import replies, warn_of_cuts

    warn_of_cuts(model, turns)
    starts = range(0, len(turns), _BLOCK)
    blocks = trials.map("replying", starts, lambda n: replies(model, turns[n : n + _BLOCK]))
    return [text for block in blocks for text in block]


def _save(path: Path, turns: Sequence[Turn], said: Sequence[str]) -> None:
    rows = (
        {"prompt": {"text": turn.context}, "generations": [{"text": text}]}
        for turn, text in zip(turns, said, strict=True)
    )
    files.write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def _recovery(
    model: "LanguageModel", turns: Sequence[Turn], said: Sequence[str], trials: Trials
) -> Row:
    from promptkit.audit.dialogue.measures import surprise, word_f1

    starts = range(0, len(turns), _BLOCK)
    parts = trials.map("perplexity", starts, lambda n: surprise(model, turns[n : n + _BLOCK]))
    total, tokens = map(sum, zip(*parts, strict=True))
    f1 = fmean(word_f1(text, turn.references) for text, turn in zip(said, turns, strict=True))
    return {"dialogues": len(turns), "perplexity": math.exp(total / tokens), "f1": f1}
