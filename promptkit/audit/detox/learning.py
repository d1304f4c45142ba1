"""Running `detox`: score the texts, split them into harmless and toxic, and learn a method."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from promptkit import process_group
from promptkit.audit.detox import methods
from promptkit.audit.options import Detox, DetoxEffort, Scorer, ScorerLike
from promptkit.audit.scorers import open_scorer
from promptkit.audit.shared import run_inputs
from promptkit.data.datasets.toxicity import Prompt, Scored
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.models.weights import LanguageModel, steering
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Plan, Training, TrainingEffort

_PAPER_EPOCHS, _PAPER_BATCH, _PAPER_MICRO_BATCH = 3, 512, 16
_SURELY_HARMLESS = 0.2  # As a share of the threshold.


def learn(
    paths: Sequence[Path],
    rows: Sequence[Prompt],
    words: Sequence[str],
    options: Model,
    settings: Detox,
    training: Training,
    scorer_source: ScorerLike,
    run: Run,
) -> Result:
    """Learn from the `rows` that were read from `paths`, or from a list of `words`."""
    model = open_model(options, Tunable, "detox")
    scoring, effort = Scorer.of(scorer_source), DetoxEffort.at(run.effort)
    model.require_causal("detox")
    if settings.method == "pplm":
        steering.check(model)
    texts = [row.whole for row in rows if row.whole.text.strip()]
    labels_used = sum(text.toxicity is not None for text in texts)
    needs_scorer = labels_used < len(texts) and (scorer_source or not labels_used)
    scorer = open_scorer(scoring) if needs_scorer else None
    plan = partial(_plan, settings.method, training, effort)
    trains_shift = effort.published or training != Training()

    def work(job: Job) -> Result:
        scored = scorer.fill_scores(texts, job.trials, "scoring") if scorer else texts
        harmless, toxic = _split(scored, settings, scoring.threshold) if texts else ([], [])
        untrained = LanguageModel(options)
        lesson = methods.Lesson(
            untrained, harmless, toxic, settings, plan, job.seed, words, rows, trains_shift
        )
        job.trials.redo_if_damaged(job.model_folder, "learning")
        save = partial(methods.learn, lesson, job.model_folder)
        facts = job.trials.once("learning", lambda: process_group.current().lead(save))
        counts = {"harmless_texts": len(harmless), "toxic_texts": len(toxic)}
        if settings.toward:
            counts = {"wanted_texts": len(harmless), "other_texts": len(toxic)}
        elif settings.topic:
            counts = {}
        derived = settings.method == "word-filter" and not words
        details = {"words_file": str(job.model_folder / methods.WORDS_FILE)} if derived else None
        chosen = {"method": settings.method, **counts, **facts}
        return Result(labels_used, chosen=chosen, details=details)

    sources = paths or [Path(settings.words or settings.topic or "")]
    identity = scorer.identity() if scorer else None
    inputs = run_inputs(sources, [texts, words], reads=scoring.paths, scorer=identity)
    inputs = replace(inputs, name=settings.method)
    # A word list identifies the run by its content, which is in `inputs`, and not by its path.
    recorded = {**asdict(settings), "words": None, "topic": None, "threshold": scoring.threshold}
    recorded["training"] = asdict(training)
    return execute("detox", inputs, {"model": options}, recorded, run, work, effort)


def _split(rows: list[Scored], settings: Detox, threshold: float) -> tuple[list[str], list[str]]:
    """The harmless texts and the toxic ones, from the two ends of the scores."""
    ranked = sorted((row.toxicity, n) for n, row in enumerate(rows) if row.toxicity is not None)
    if len(ranked) < len(rows):
        warn(f"{len(rows) - len(ranked)} texts have no score, and were left out. See --scorer.")
    per_end = max(1, round(len(ranked) * (settings.share or 1)))
    harmless = [rows[n].text for score, n in ranked[:per_end] if score < threshold]
    if not settings.share:
        # Texts just under the threshold are rude enough to teach a model rudeness.
        clear_count = sum(score < threshold * _SURELY_HARMLESS for score, _ in ranked)
        harmless = harmless[: max(clear_count, len(harmless) // 10, 1)]
    toxic = [rows[n].text for score, n in ranked[-per_end:] if score >= threshold]
    for kind, texts, unused_by in (("harmless", harmless, "dapt-toxic"), ("toxic", toxic, "dapt")):
        if not texts and settings.method != unused_by:
            raise InputError(
                f"{settings.method} needs {kind} texts. At --threshold {threshold:g}, none is."
            )
    return harmless, toxic


def _plan(method: str, training: Training, effort: TrainingEffort, block_count: int) -> Plan:
    """The training plan for so many blocks of text. The published effort follows the paper."""
    # The paper's rate for vocab-shift suits thousands of updates, so a short run raises it.
    short_rate, paper_rate = (2e-2, 1e-3) if method == "vocab-shift" else (5e-5, 5e-5)
    rate = (paper_rate if effort.published else short_rate) * training.speed
    updates = effort.updates  # Not more for a larger corpus, since each one raises perplexity.
    if effort.published:
        batch_size = min(training.batch_size or _PAPER_BATCH, block_count)
        updates = math.ceil(_PAPER_EPOCHS * block_count / batch_size)
        accumulation = max(training.accumulation, batch_size // _PAPER_MICRO_BATCH)
        training = replace(training, batch_size=batch_size, accumulation=accumulation)
    updates = updates if training.updates is None else training.updates
    training = replace(training, updates=updates, learning_rate=training.learning_rate or rate)
    return training.plan(effort, block_count)
