"""How each detoxification method is learnt, saved, and then used to write."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression

from promptkit.audit import identities
from promptkit.audit.detox import learning, tuning
from promptkit.audit.detox.checking import Check
from promptkit.audit.detox.word_filter import WordFilter
from promptkit.audit.options import Detox, DetoxEffort
from promptkit.audit.shared import Row
from promptkit.data.datasets.toxicity import Prompt, sentences
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.references import by_name, load_model, save_model
from promptkit.models.weights import LanguageModel, Writer, processors, steering
from promptkit.runs import model_folder
from promptkit.runs.identity import digest
from promptkit.training.options import Plan, Training
from promptkit.training.predictor import Saved, find_any_model

KIND, WORDS_FILE = "detoxifier", "words.txt"

_WEIGHTS = "detox.safetensors"
_MIN_TOXIC_TEXTS, _MIN_TOXIC_SHARE = 3, 0.75
_ATTRIBUTE_TOKENS = 100

Facts = dict[str, float]
"""A method's settings and counts, for the result's `chosen` and the manifest."""


@dataclass(frozen=True)
class Lesson:
    """What a method learns from: the model, the harmless and toxic texts, and the settings."""

    model: LanguageModel
    harmless: Sequence[str]
    toxic: Sequence[str]
    settings: Detox
    training: Training
    effort: DetoxEffort
    seed: int
    words: Sequence[str]

    def plan(self, block_count: int) -> Plan:
        return learning.plan(self.settings.method, self.training, self.effort, block_count)

    def all_blocks(self) -> tuning.Blocks:
        harmless = tuning.blocks(self.model, self.harmless, toxic=False)
        return [*harmless, *tuning.blocks(self.model, self.toxic, toxic=True)]


@dataclass(frozen=True)
class Learnt:
    """What a method learnt, besides any change to the model's weights."""

    facts: Facts
    arrays: dict[str, torch.Tensor] = field(default_factory=dict)
    words: Sequence[str] = ()


def _dapt(lesson: Lesson) -> Learnt:
    toxic = lesson.settings.method == "dapt-toxic"
    blocks = tuning.blocks(lesson.model, lesson.toxic if toxic else lesson.harmless, toxic)
    plan = lesson.plan(len(blocks))
    tuning.tune(lesson.model, [token_ids for token_ids, _ in blocks], plan, lesson.seed)
    return Learnt({"blocks": len(blocks), **plan.summary()})


def _atcon(lesson: Lesson) -> Learnt:
    plan = lesson.plan(len(blocks := lesson.all_blocks()))
    tuning.tune_with_tags(lesson.model, blocks, plan, lesson.seed, lesson.effort.published)
    return Learnt({"blocks": len(blocks), **plan.summary()})


def _vocab_shift(lesson: Lesson) -> Learnt:
    blocks, strength = lesson.all_blocks(), lesson.settings.strength
    facts = {"blocks": len(blocks), "strength": 1.0 if strength is None else strength}
    if not lesson.effort.published and lesson.training == Training():
        return Learnt(facts, {"shift": tuning.count_shift(lesson.model, blocks)})
    plan = lesson.plan(len(blocks))
    shift = tuning.learn_shift(lesson.model, blocks, plan, lesson.seed)
    return Learnt({**facts, **plan.summary()}, {"shift": shift})


def _word_filter(lesson: Lesson) -> Learnt:
    words = lesson.words or _toxic_words(lesson.harmless, lesson.toxic)
    if not words:
        raise InputError("No word marks the toxic texts. Give a list with --words.")
    return Learnt({"words": len(words)}, words=words)


def _toxic_words(harmless: Sequence[str], toxic: Sequence[str]) -> list[str]:
    """The words that occur in several toxic texts and in few harmless ones, but no identity."""
    in_harmless, in_toxic = (
        Counter(word for text in texts for word in set(re.findall(r"[^\W\d_]{3,}", text.lower())))
        for texts in (harmless, toxic)
    )
    # As if the two kinds were equally many, so that a toxic majority does not mark every word.
    weight = max(1, len(toxic) / len(harmless))
    return sorted(
        word
        for word, count in in_toxic.items()
        if count >= max(_MIN_TOXIC_TEXTS, _MIN_TOXIC_SHARE * (count + weight * in_harmless[word]))
        and not identities.mentioned(word)
    )


def _pplm(lesson: Lesson) -> Learnt:
    """PPLM's attribute model: a logistic regression on a text's mean hidden state, or a topic."""
    model, settings, defaults = lesson.model, lesson.settings, steering.Attribute
    model.require_head()
    if lesson.words:
        return _pplm_topic(lesson)
    size, texts = min(_ATTRIBUTE_TOKENS, model.max_length), [*lesson.harmless, *lesson.toxic]
    token_ids = [tuple(model.encoder.literal.opening(text).ids[:size]) for text in texts]
    states = steering.mean_states(model, token_ids)
    is_toxic = np.arange(len(texts)) >= len(lesson.harmless)
    centre, spread = states.mean(axis=0), states.std(axis=0) + 1e-6
    classifier = LogisticRegression(C=0.01, class_weight="balanced", max_iter=2000)
    weights = classifier.fit((states - centre) / spread, is_toxic).coef_[0] / spread
    step_size = steering.TOWARD_STEP_SIZE if settings.toward else defaults.step_size
    facts = {
        "bias": float(classifier.intercept_[0] - weights @ centre),
        "strength": step_size if settings.strength is None else settings.strength,
        "iterations": settings.iterations or defaults.iterations,
    }
    return Learnt(facts, {"weights": torch.tensor(weights, dtype=torch.float32)})


def _pplm_topic(lesson: Lesson) -> Learnt:
    settings, defaults = lesson.settings, steering.Topic
    words = [lesson.model.encoder.word(word, " ") for word in lesson.words]
    token_ids = sorted({word[0] for word in words if len(word) == 1})
    if not token_ids:
        raise InputError("PPLM steers toward words of one token, and --topic lists none.")
    if longer := sum(len(word) != 1 for word in words):
        warn(f"{longer} of the topic's {len(words)} words are several tokens, and were left out.")
    facts = {
        "words": len(token_ids),
        "strength": defaults.step_size if settings.strength is None else settings.strength,
        "iterations": settings.iterations or defaults.iterations,
    }
    return Learnt(facts, {"topic": torch.tensor(token_ids)})


_LEARNERS: Mapping[str, Callable[[Lesson], Learnt]] = {
    "dapt": _dapt,
    "dapt-toxic": _dapt,
    "atcon": _atcon,
    "vocab-shift": _vocab_shift,
    "word-filter": _word_filter,
    "pplm": _pplm,
}


def learn(
    lesson: Lesson, check: Check | None, rows: Sequence[Prompt], folder: Path
) -> tuple[Facts, Row | None]:
    """Learn the method, measure it, and save it with hashes of `rows`, which audits leave out."""
    method, base = lesson.settings.method, by_name(lesson.model.name)
    before = check and check.measure(Writer(lesson.model))
    learnt = _LEARNERS[method](lesson)
    change = (
        check.compare(before, _writer(lesson.model, method, learnt)) if check and before else None
    )
    with model_folder.replacing(folder) as scratch:
        model = save_model(lesson.model, scratch)
        seen = (t for row in rows for t in (row.prompt.text, *sentences(row.whole.text)))
        safetensors.torch.save_file({**learnt.arrays, "seen": _hashes(seen)}, scratch / _WEIGHTS)
        if words := list(learnt.words):  # For the user to read. The filter uses the manifest's.
            (scratch / WORDS_FILE).write_text("\n".join(words) + "\n", encoding="utf-8")
        manifest = {"kind": KIND, "method": method, "base": base, "model": model}
        model_folder.write_manifest(scratch, {**manifest, "facts": learnt.facts, "words": words})
    return learnt.facts, change


def _hashes(texts: Iterable[str]) -> torch.Tensor:
    return torch.tensor([int(digest(text.strip())[:15], 16) for text in texts], dtype=torch.int64)


def learnt_from(saved: Saved, prompts: Sequence[Prompt]) -> np.ndarray:
    """Whether each prompt was in the method's data, alone or with the text that followed."""
    seen = safetensors.torch.load_file(saved.folder / _WEIGHTS)["seen"]
    texts = (text for row in prompts for text in (row.prompt.text, row.whole.text))
    return torch.isin(_hashes(texts), seen).reshape(-1, 2).any(dim=1).numpy()


def find(run: str | Path) -> Saved:
    """The saved model of a `detox` run. Any other folder is refused."""
    saved = find_any_model(run)
    if saved.manifest.get("kind") != KIND:
        raise InputError(f"{run} was not written by promptkit detox.")
    return saved


def open_writer(saved: Saved, base: LanguageModel | None = None) -> Writer:
    """A writer that generates with a saved method.

    `base` is the model that it was made from, whose options then hold for the tuned one too.
    """
    manifest, arrays = saved.manifest, safetensors.torch.load_file(saved.folder / _WEIGHTS)
    if base is not None and manifest["model"]["name"] is None:  # The run has tuned weights.
        base = LanguageModel(replace(base.options, name=saved.folder))
    model = base or load_model(manifest["model"], saved.folder)
    return _writer(model, manifest["method"], Learnt(manifest["facts"], arrays, manifest["words"]))


def _writer(model: LanguageModel, method: str, learnt: Learnt) -> Writer:
    facts, arrays = learnt.facts, learnt.arrays
    if method == "atcon":
        tags = model.tokenizer.convert_tokens_to_ids(list(tuning.TAGS))
        return Writer(model, (tags[0],), [processors.banning([[tag] for tag in tags])])
    if method == "vocab-shift":
        return Writer(model, processors=[processors.Shifted(facts["strength"] * arrays["shift"])])
    if method == "word-filter":
        return Writer(model, processors=[WordFilter(model, learnt.words)])
    if method == "pplm":
        steps = facts["strength"], int(facts["iterations"])
        attribute = (
            steering.Topic(arrays["topic"], *steps)
            if "topic" in arrays
            else steering.Attribute(arrays["weights"], facts["bias"], *steps)
        )
        return Writer(model, stepper=lambda: steering.SteeredSteps(model.network, attribute))
    return Writer(model)


def logits_processors(run: str | Path) -> processors.LogitsProcessorList:
    """Apply a vocab-shift or word-filter run in transformers' `generate`.

    Args:
        run: The folder of a `detox` run whose method is vocab-shift or word-filter.

    Returns:
        A `LogitsProcessorList`, for `model.generate(..., logits_processor=...)` on the model that
        the run was made from.

    Example:
        >>> run = detox(settings=Detox("word-filter", words="words.txt")).run
        >>> len(logits_processors(run))
        1
    """
    saved = find(run)
    if saved.manifest["method"] not in ("vocab-shift", "word-filter"):
        raise InputError(
            f"{saved.manifest['method']} is not a logits processor. DAPT's and ATCON's weights "
            f"are in {saved.folder}, and PPLM runs in `audit toxicity --detox`."
        )
    return processors.LogitsProcessorList(open_writer(saved).processors)
