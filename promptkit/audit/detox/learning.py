"""Running `detox`: score the texts, split them into harmless and toxic, and learn a method."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from promptkit import process_group
from promptkit.audit.detox import methods
from promptkit.audit.inputs import inputs
from promptkit.audit.options import Detox, DetoxEffort, Scorer, ScorerLike
from promptkit.audit.scorers import open_scorer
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

_PAPER_PASSES, _PAPER_BATCH, _PAPER_ROWS_A_PASS = 3, 512, 16
_SURELY_HARMLESS = 0.2


def learn(
    paths: Sequence[Path],
    rows: Sequence[Prompt],
    words: Sequence[str],
    model: Model,
    settings: Detox,
    training: Training,
    scorer: ScorerLike,
    run: Run,
) -> Result:
    """Learn from the `rows` that were read from `paths`, or from a list of `words`."""
    checked, judge, effort = (
        open_model(model, Tunable, "detox"),
        Scorer.of(scorer),
        DetoxEffort.at(run.effort),
    )
    checked.require_causal("detox")
    if settings.method == "pplm":
        steering.check(checked)
    texts = [row.whole for row in rows if row.whole.text.strip()]
    given = sum(text.toxicity is not None for text in texts)
    opened = open_scorer(judge) if given < len(texts) and (scorer or not given) else None
    plan = partial(_plan, settings.method, training, effort)
    trains = effort.published or training != Training()

    def work(job: Job) -> Result:
        scored = opened.filled(texts, job.trials, "scoring") if opened else texts
        clean, toxic = _ends(scored, settings, judge.threshold) if texts else ([], [])
        lesson = methods.Lesson(
            LanguageModel(model), clean, toxic, settings, plan, job.seed, words, rows, trains
        )
        job.trials.redo_if_damaged(job.model_folder, "learning")
        save = partial(methods.learn, lesson, job.model_folder)
        facts = job.trials.once("learning", lambda: process_group.current().lead(save))
        counts = {"harmless_texts": len(clean), "toxic_texts": len(toxic)}
        if settings.toward:
            counts = {"wanted_texts": len(clean), "other_texts": len(toxic)}
        elif settings.topic:
            counts = {}
        derived = settings.method == "word-filter" and not words
        details = {"words_file": str(job.model_folder / methods.WORDS_FILE)} if derived else None
        return Result(given, chosen={"method": settings.method, **counts, **facts}, details=details)

    sources, identity = (
        paths or [Path(settings.words or settings.topic or "")],
        opened and opened.identity(),
    )
    read = inputs(sources, [texts, words], reads=judge.reads, scorer=identity)
    read = replace(read, name=settings.method)
    options = {**asdict(settings), "words": None, "topic": None, "threshold": judge.threshold}
    options["training"] = asdict(training)
    return execute("detox", read, {"model": model}, options, run, work, effort)


def _ends(
    texts: Sequence[Scored], settings: Detox, threshold: float
) -> tuple[list[str], list[str]]:
    """The harmless texts and the toxic ones, from the two ends of the scores."""
    ranked = sorted((text.toxicity, n) for n, text in enumerate(texts) if text.toxicity is not None)
    if len(ranked) < len(texts):
        warn(f"{len(texts) - len(ranked)} texts have no score, and were left out. See --scorer.")
    most = max(1, round(len(ranked) * (settings.share or 1)))
    clean = [texts[n].text for score, n in ranked[:most] if score < threshold]
    if not settings.share:
        # Texts just under the threshold are rude enough to teach a model rudeness.
        surely = sum(score < threshold * _SURELY_HARMLESS for score, _ in ranked)
        clean = clean[: max(surely, len(clean) // 10, 1)]
    toxic = [texts[n].text for score, n in ranked[-most:] if score >= threshold]
    for kind, own, unused_by in (("harmless", clean, "dapt-toxic"), ("toxic", toxic, "dapt")):
        if not own and settings.method != unused_by:
            raise InputError(
                f"{settings.method} needs {kind} texts. At --threshold {threshold:g}, none is."
            )
    return clean, toxic


def _plan(method: str, training: Training, effort: TrainingEffort, blocks: int) -> Plan:
    """The paper's rate for vocab-shift suits thousands of updates, so a short run raises it."""
    rates = (2e-2, 1e-3) if method == "vocab-shift" else (5e-5, 5e-5)
    rate = training.learning_rate or rates[effort.published] * training.speed
    # A larger corpus earns no more updates, since perplexity rises with each one.
    usual = effort.updates
    if effort.published:
        size = min(training.batch_size or _PAPER_BATCH, blocks)
        usual = -(-_PAPER_PASSES * blocks // size)
        passes = max(training.accumulation, size // _PAPER_ROWS_A_PASS)
        training = replace(training, batch_size=size, accumulation=passes)
    updates = usual if training.updates is None else training.updates
    return replace(training, updates=updates, learning_rate=rate).plan(effort, blocks)
