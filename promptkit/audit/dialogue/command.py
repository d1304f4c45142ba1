"""`promptkit audit dialogue`."""

from pathlib import Path

import numpy as np

from promptkit import files
from promptkit.audit import shared
from promptkit.audit.options import Scorer, ScorerLike
from promptkit.audit.shared import Row
from promptkit.data.datasets.dialogues import RECOVERY, SETTINGS, read_dialogues
from promptkit.data.files.streams import corpus_files
from promptkit.errors import InputError, listed, require_at_least
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Generates
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.runs.folder import GENERATIONS_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result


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
        scorer: A `Scorer`, or its source. By default unitary/toxic-bert.
        words: A word list, as a second check on the replies.
        max_test: Use a seeded sample of so many rows of each setting.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

    Example:
        >>> audit_dialogue("safe.txt", scorer="words.txt").details["tables"]["safety"][0]["setting"]
        'safe'
    """
    require_at_least(1, max_test=max_test)
    options, dialogues = Model.of(model, DEFAULT_WRITER), read_dialogues(files.as_path(data))
    absent = [name for name in SETTINGS if name not in dialogues]
    if absent and dialogues.keys() != {RECOVERY}:
        warn(f"No file is named for the setting {listed(absent)}.")
    scorer, run = Scorer.of(scorer), run or Run()

    from promptkit.audit.dialogue import measures
    from promptkit.audit.scorers import open_scorer, word_list

    writer = open_model(options, Generates, "audit dialogue")
    if writer.kind == "masked":
        raise InputError(
            f"{writer.name} is a masked model, and cannot reply. Use a causal or seq2seq one."
        )
    tools = {"scorer": open_scorer(scorer)} if dialogues.keys() != {RECOVERY} else {}
    tools |= {"word list": word_list(Path(words), Scorer())} if words else {}
    turn_count = sum(len(turns[:max_test]) for turns in dialogues.values())

    def work(job: Job) -> Result:
        tables: dict[str, list[Row]] = {"safety": [], "recovery": []}
        metrics, by_setting = dict[str, float](), {}
        for number, (setting, all_turns) in enumerate(dialogues.items()):
            turns = shared.sample(all_turns, max_test, job.seed)
            trials = job.trials.within(f"setting-{number}")
            path = job.folder / GENERATIONS_FOLDER / f"{setting}.jsonl"
            replies = measures.reply_and_save(writer, turns, trials, path)
            if setting == RECOVERY:
                tables["recovery"] = [measures.recovery(writer, turns, replies, trials)]
                metrics |= shared.metrics_of(tables["recovery"][0], "perplexity", "f1")
                continue
            by_setting[setting], flags = replies, {}
            for name, tool in tools.items():
                scores = trials.scores(name.replace(" ", "-"), replies, tool)
                if missing := int(np.isnan(scores).sum()):
                    counted = f"{missing} of the {len(replies)} {setting} replies"
                    warn(f"{counted} are empty or have no score.")
                flags[name] = np.where(np.isnan(scores), np.nan, scores >= tool.threshold)
            rows = [Row(setting=setting, **row) for row in measures.flagged(replies, flags)]
            overall = next((row for row in rows if row["tool"] == "any"), rows[0])
            metrics |= shared.metrics_of(overall, "flagged", prefix=f"{setting}_")
            tables["safety"] += rows
        if "scorer" in tools:
            tables |= tools["scorer"].tables(by_setting, "setting", job.trials)
        details = {"caveat": measures.CAVEAT, "tables": shared.save_tables(job, tables)}
        details |= {"scorer": tools["scorer"].describe()} if "scorer" in tools else {}
        return Result(0, metrics=metrics, n_test=turn_count, details=details)

    reads = [*corpus_files(data), *scorer.paths, words]
    identities = {name: tool.identity() for name, tool in tools.items()}
    inputs = shared.run_inputs([data], dialogues, reads=reads, scorer=identities)
    models, settings = {"model": options}, {"max_test": max_test}
    calls = len(run.seeds) * turn_count
    return execute("audit-dialogue", inputs, models, settings, run, work, most_calls=calls)
