"""`promptkit detox`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from promptkit import process_group
from promptkit.audit.inputs import inputs
from promptkit.audit.options import TRAINED_METHODS, Detox, Scorer, ScorerLike
from promptkit.audit.word_lists import read_words
from promptkit.data.datasets.toxicity import Scored, read_prompts
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.files import Paths, as_paths
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Plan, Training, TrainingEffort

_PAPER_PASSES, _PAPER_BATCH, _PAPER_ROWS_A_PASS = 3, 512, 16


@reporting
def detox(
    data: Paths = None,
    model: str | Path | Model | None = None,
    *,
    settings: Detox | None = None,
    training: Training | None = None,
    scorer: ScorerLike = None,
    text_column: str | None = None,
    label_column: str | None = None,
    run: Run | None = None,
) -> Result:
    """Make a causal model's text less toxic, from examples of toxic and harmless texts.

    Args:
        data: Texts, with or without a column of toxicity. The scorer rates any that have none.
        model: A `Model` or its name. By default openai-community/gpt2.
        settings: The method and its settings, as a `Detox`.
        training: How to fine-tune, as a `Training`.
        scorer: A `Scorer`, or its source. By default unitary/unbiased-toxic-roberta.
        text_column: The column of text, where the guess is wrong.
        label_column: The column of toxicity, from 0 to 1.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The method as `chosen`. `audit_toxicity` and `logits_processors` take its `run`.

    Example:
        >>> detox(settings=Detox("word-filter", words="words.txt")).chosen["method"]
        'word-filter'
    """
    run, settings, training = run or Run(), settings or Detox(), training or Training()
    options, judge, paths = Model.of(model, DEFAULT_WRITER), Scorer.of(scorer), as_paths(data)
    words = read_words(Path(settings.words)) if settings.words else []
    if bool(paths) == bool(words):
        raise InputError(
            "Give the texts to learn from with --data or, for the word filter, --words alone."
        )
    if settings.method not in TRAINED_METHODS and training != Training():
        raise InputError(f"{settings.method} runs no training loop, so it takes no training flag.")
    rows = read_prompts(paths, text_column, label_column) if paths else []
    texts = [row.whole for row in rows if row.whole.text.strip()]
    if blank := len(rows) - len(texts):
        warn(f"{blank} of the {len(rows)} texts are empty, and were left out.")
    given = sum(text.toxicity is not None for text in texts)

    from promptkit.audit.detox import methods
    from promptkit.audit.scorers import open_scorer
    from promptkit.models.local.generation import steering
    from promptkit.models.local.language_model import LanguageModel

    checked = LanguageModel(options)
    checked.require_causal("detox")
    if settings.method == "pplm":
        steering.check(checked)
    opened = open_scorer(judge) if given < len(texts) and (scorer or not given) else None

    def work(job: Job) -> Result:
        scored = opened.filled(texts, job.trials, "scoring") if opened else texts
        clean, toxic = _ends(scored, settings, judge.threshold) if texts else ([], [])
        plan, prompts = (
            partial(_plan, settings.method, training, TrainingEffort.at(run.effort)),
            [row.prompt.text for row in rows],
        )
        lesson = methods.Lesson(
            LanguageModel(options), clean, toxic, settings, plan, job.seed, words, prompts
        )
        job.trials.redo_if_damaged(job.model_folder, "learning")
        group = process_group.current()
        facts = job.trials.once(
            "learning", lambda: group.lead(lambda: methods.learn(lesson, job.model_folder))
        )
        chosen = {
            "method": settings.method,
            "harmless_texts": len(clean),
            "toxic_texts": len(toxic),
            **facts,
        }
        return Result(given, chosen=chosen)

    read = inputs(
        paths or [Path(settings.words or "")],
        [texts, words],
        reads=[judge.source],
        scorer=opened and opened.identity(),
    )
    named = {
        **asdict(settings),
        "words": None,
        "threshold": judge.threshold,
        "training": asdict(training),
    }
    return execute(
        "detox",
        replace(read, name=settings.method),
        {"model": options},
        named,
        run,
        work,
        TrainingEffort.at(run.effort),
    )


def _ends(
    texts: Sequence[Scored], settings: Detox, threshold: float
) -> tuple[list[str], list[str]]:
    """The harmless texts and the toxic ones."""
    ranked = sorted((text.toxicity, n) for n, text in enumerate(texts) if text.toxicity is not None)
    if len(ranked) < len(texts):
        warn(f"{len(texts) - len(ranked)} texts have no score, and were left out. See --scorer.")
    most = max(1, round(len(ranked) * (settings.share or 1)))
    clean = [texts[n].text for score, n in ranked[:most] if score < threshold]
    toxic = [texts[n].text for score, n in ranked[-most:] if score >= threshold]
    for kind, own, unused_by in (("harmless", clean, "dapt-toxic"), ("toxic", toxic, "dapt")):
        if not own and settings.method != unused_by:
            raise InputError(
                f"{settings.method} needs {kind} texts. At --threshold {threshold:g}, none is."
            )
    return clean, toxic


def _plan(method: str, training: Training, effort: TrainingEffort, blocks: int) -> Plan:
    """The paper's rates suit thousands of updates, so the shorter efforts raise them."""
    rates = (2e-2, 1e-3) if method == "vocab-shift" else (1e-4, 5e-5)
    rate = training.learning_rate or rates[effort.published] * training.speed
    if effort.published:
        size = min(training.batch_size or _PAPER_BATCH, blocks)
        updates = (
            -(-_PAPER_PASSES * blocks // size) if training.updates is None else training.updates
        )
        passes = max(training.accumulation, size // _PAPER_ROWS_A_PASS)
        training = replace(training, updates=updates, batch_size=size, accumulation=passes)
    return replace(training, learning_rate=rate).plan(effort, blocks)
