"""`promptkit detox`."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from promptkit import process_group
from promptkit.audit.options import TRAINED_METHODS, Detox, DetoxEffort, Scorer, ScorerLike
from promptkit.audit.shared import run_inputs
from promptkit.audit.word_lists import read_words
from promptkit.data.corpus import Data, load_corpus
from promptkit.data.datasets.toxicity import Prompt, Scored, read_prompts
from promptkit.errors import InputError, require_choice
from promptkit.feedback import warn
from promptkit.files import Paths, as_paths
from promptkit.json_types import JsonObject
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.options import Default
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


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

    A few texts are kept back, and the model continues their openings before and after. A warning
    says if it got worse, or no better.

    Args:
        data: Texts, with or without a column of toxicity. If only some have a score, the rest are
            left out unless a `scorer` is given. If none has, the scorer rates them all.
        model: A `Model` or its name. By default openai-community/gpt2.
        settings: The method and its settings, as a `Detox`.
        training: How to fine-tune, as a `Training`.
        scorer: A `Scorer`, or its source. By default unitary/toxic-bert.
        text_column: The column of text, where the guess is wrong.
        label_column: The column of toxicity, from 0 to 1, or that of the labels for `toward`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The method as `chosen`, and the change in toxicity as `details["check"]`. `audit_toxicity`
        and `logits_processors` take its `run`.

    Example:
        >>> detox(settings=Detox("word-filter", words="words.txt")).chosen["method"]
        'word-filter'
    """
    run, settings, training = run or Run(), settings or Detox(), training or Training()
    options, paths = Model.of(model, DEFAULT_WRITER), as_paths(data)
    words_path = settings.words or settings.topic
    words = read_words(Path(words_path)) if words_path else []
    if bool(paths) == bool(words):
        raise InputError(
            "Give the texts to learn from with --data or, for the word filter, --words alone. "
            "PPLM takes a --topic alone."
        )
    if settings.method not in TRAINED_METHODS and training != Training():
        raise InputError(f"{settings.method} runs no training loop, so it takes no training flag.")
    if settings.method == "atcon" and training.lora:
        raise InputError("ATCON learns new tokens' embeddings, which --lora leaves as they are.")
    if settings.method == "vocab-shift" and (training.lora or training.gradient_checkpointing):
        raise InputError("vocab-shift leaves the model frozen. Drop --lora and checkpointing.")
    if settings.toward:
        source = partial(Data, label_column=label_column, text_columns=text_column or ())
        rows = [row for path in paths for row in _by_label(source(path), settings.toward)]
    else:
        advice = "If 1 means toxic there, name it with --label-column. If not, give a --scorer."
        if_unclear = None if scorer else advice
        rows = read_prompts(paths, text_column, label_column, if_unclear) if paths else []
    texts = [row.whole for row in rows if row.whole.text.strip()]
    if blank := len(rows) - len(texts):
        warn(f"{blank} of the {len(rows)} texts are empty, and were left out.")

    from promptkit.audit.detox import checking, learning, methods
    from promptkit.audit.scorers import open_scorer
    from promptkit.models.weights import LanguageModel, steering

    base = open_model(options, Tunable, "detox")
    scoring, effort = Scorer.of(scorer), DetoxEffort.at(run.effort)
    base.require_causal("detox")
    if settings.method == "pplm":
        steering.check(base)
    labels_used = sum(text.toxicity is not None for text in texts)
    needs_scorer = labels_used < len(texts) and (scorer or not labels_used)
    steers = bool(settings.toward or settings.topic)  # Its aim is then not toxicity.
    chose_scorer = not steers and bool(scoring.label or not isinstance(scoring.source, Default))
    text_scorer = open_scorer(scoring) if needs_scorer or chose_scorer else None
    # PPLM writes many times as slowly.
    prompts = effort.check_prompts // (4 if settings.method == "pplm" else 1)

    def work(job: Job) -> Result:
        scored, check, seed = texts, None, job.seed
        if text_scorer and needs_scorer:
            scored = text_scorer.fill_scores(texts, job.trials, "scoring")
        if not steers and (check := checking.plan(scored, prompts, scoring, text_scorer, seed)):
            scored = [row for row in scored if row.text not in check.texts]
        harmless, toxic = learning.split(scored, settings, scoring.threshold) if texts else ([], [])
        lesson = methods.Lesson(
            LanguageModel(options), harmless, toxic, settings, training, effort, seed, words
        )
        job.trials.redo_if_damaged(job.model_folder, "learning")
        save = partial(methods.learn, lesson, check, rows, job.model_folder)
        facts, change = job.trials.once("learning", lambda: process_group.current().lead(save))
        counts = {"harmless_texts": len(harmless), "toxic_texts": len(toxic)}
        if settings.toward:
            counts = {"wanted_texts": len(harmless), "other_texts": len(toxic)}
        elif settings.topic:
            counts = {}
        details: JsonObject = {"check": change}
        if settings.method == "word-filter" and not words:
            details["words_file"] = str(job.model_folder / methods.WORDS_FILE)
        chosen = {"method": settings.method, **counts, **facts}
        return Result(labels_used, chosen=chosen, details=details)

    data_paths = [Path(words_path)] if words_path else paths
    identity = text_scorer.identity() if text_scorer else None
    inputs = run_inputs(data_paths, [texts, words], reads=scoring.paths, scorer=identity)
    inputs = replace(inputs, name=settings.method)
    # A word list identifies the run by its content, which is in `inputs`, and not by its path.
    recorded = {**asdict(settings), "words": None, "topic": None, "threshold": scoring.threshold}
    recorded["training"] = asdict(training)
    return execute("detox", inputs, {"model": options}, recorded, run, work, effort)


def _by_label(data: Data, toward: str) -> list[Prompt]:
    """The labelled rows, scored 0 if their label is `toward`, and otherwise 1 as if toxic."""
    corpus = load_corpus(data)
    if (label := corpus.task.label_set.find(toward)) is None:
        require_choice("label for --toward", toward, corpus.task.labels)
    rows = (row for row in corpus.rows("train") if row.label is not None)
    return [Prompt(Scored(row.text, float(row.label != label))) for row in rows]
