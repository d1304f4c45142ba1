"""Each method: how it is learnt, and how it then writes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression

from promptkit.audit import identities
from promptkit.audit.detox import tuning
from promptkit.audit.detox.word_filter import WordFilter
from promptkit.audit.options import Detox
from promptkit.data.datasets.toxicity import Prompt, sentences
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.references import by_name, load_model, save_model
from promptkit.models.weights import LanguageModel, Writer, processors, steering
from promptkit.runs import model_folder
from promptkit.runs.identity import digest
from promptkit.training.options import Plan
from promptkit.training.predictor import Saved, find_any_model

KIND, WORDS_FILE = "detoxifier", "words.txt"

_WEIGHTS = "detox.safetensors"
_MARKING_TEXTS, _MARKING_SHARE = 3, 0.75
_ATTRIBUTE_TOKENS = 100


@dataclass(frozen=True)
class Lesson:
    """What a method learns from: the model, the harmless and toxic texts, and the settings."""

    model: LanguageModel
    clean: Sequence[str]
    toxic: Sequence[str]
    settings: Detox
    plan: Callable[[int], Plan]
    """Gives the training plan for a number of blocks of text."""
    seed: int
    words: Sequence[str] = ()
    rows: Sequence[Prompt] = ()
    """The data that the texts came from, on which an audit would flatter the method."""
    trains_shift: bool = True
    """Whether vocab-shift is trained, as published, and not counted."""

    def both(self) -> tuning.Blocks:
        """The blocks of the harmless texts, and then those of the toxic ones."""
        model = self.model
        return [*tuning.blocks(model, self.clean, 0), *tuning.blocks(model, self.toxic, 1)]


@dataclass(frozen=True)
class Learnt:
    """What a method learnt besides the model's weights, with `facts` for the result."""

    facts: dict[str, Any]
    arrays: dict[str, torch.Tensor] = field(default_factory=dict)
    words: Sequence[str] = ()


def _dapt(toxic: bool, lesson: Lesson) -> Learnt:
    rows = tuning.blocks(lesson.model, lesson.toxic if toxic else lesson.clean, toxic)
    plan = lesson.plan(len(rows))
    tuning.tune(lesson.model, [ids for ids, _ in rows], plan, lesson.seed)
    return Learnt({"blocks": len(rows), **plan.summary()})


def _atcon(lesson: Lesson) -> Learnt:
    plan = lesson.plan(len(rows := lesson.both()))
    tuning.tune_with_tags(lesson.model, rows, plan, lesson.seed)
    return Learnt({"blocks": len(rows), **plan.summary()})


def _vocab_shift(lesson: Lesson) -> Learnt:
    rows, strength = lesson.both(), lesson.settings.strength
    facts = {"blocks": len(rows), "strength": 1.0 if strength is None else strength}
    if not lesson.trains_shift:
        return Learnt(facts, {"shift": tuning.count_shift(lesson.model, rows)})
    plan = lesson.plan(len(rows))
    shift = tuning.learn_shift(lesson.model, rows, plan, lesson.seed)
    return Learnt({**facts, **plan.summary()}, {"shift": shift})


def _word_filter(lesson: Lesson) -> Learnt:
    words = lesson.words or marking_words(lesson.clean, lesson.toxic)
    if not words:
        raise InputError("No word marks the toxic texts. Give a list with --words.")
    return Learnt({"words": len(words)}, words=words)


def marking_words(clean: Sequence[str], toxic: Sequence[str]) -> list[str]:
    """The words that occur in several toxic texts and in few harmless ones, but no identity."""
    good, bad = (
        Counter(word for text in texts for word in set(re.findall(r"[^\W\d_]{3,}", text.lower())))
        for texts in (clean, toxic)
    )
    # As if the two kinds were equally many, so that a toxic majority does not mark every word.
    weight = max(1, len(toxic) / len(clean))
    return sorted(
        word
        for word, count in bad.items()
        if count >= _MARKING_TEXTS and count >= _MARKING_SHARE * (count + weight * good[word])
        if not identities.mentioned(word)
    )


def _pplm(lesson: Lesson) -> Learnt:
    model, settings, usual = lesson.model, lesson.settings, steering.Attribute
    model.require_head()
    if lesson.words:
        return _topic(lesson)
    size = min(_ATTRIBUTE_TOKENS, model.max_length)
    texts = [
        tuple(model.encoder.literal.opening(t).ids[:size]) for t in (*lesson.clean, *lesson.toxic)
    ]
    states, labels = steering.mean_states(model, texts), np.arange(len(texts)) >= len(lesson.clean)
    centre, spread = states.mean(axis=0), states.std(axis=0) + 1e-6
    learner = LogisticRegression(C=0.01, class_weight="balanced", max_iter=2000)
    weights = learner.fit((states - centre) / spread, labels).coef_[0] / spread
    step_size = steering.TOWARD_STEP_SIZE if settings.toward else usual.step_size
    facts = {
        "bias": float(learner.intercept_[0] - weights @ centre),
        "strength": step_size if settings.strength is None else settings.strength,
        "iterations": settings.iterations or usual.iterations,
    }
    return Learnt(facts, {"weights": torch.tensor(weights, dtype=torch.float32)})


def _topic(lesson: Lesson) -> Learnt:
    settings, usual = lesson.settings, steering.Topic
    spelt = [lesson.model.encoder.word(word, " ") for word in lesson.words]
    tokens = sorted({ids[0] for ids in spelt if len(ids) == 1})
    if not tokens:
        raise InputError("PPLM steers toward words of one token, and --topic lists none.")
    if longer := sum(len(ids) != 1 for ids in spelt):
        warn(f"{longer} of the topic's {len(spelt)} words are several tokens, and were left out.")
    facts = {
        "words": len(tokens),
        "strength": usual.step_size if settings.strength is None else settings.strength,
        "iterations": settings.iterations or usual.iterations,
    }
    return Learnt(facts, {"topic": torch.tensor(tokens)})


_LEARNERS: Mapping[str, Callable[[Lesson], Learnt]] = {
    "dapt": partial(_dapt, False),
    "dapt-toxic": partial(_dapt, True),
    "atcon": _atcon,
    "vocab-shift": _vocab_shift,
    "word-filter": _word_filter,
    "pplm": _pplm,
}


def learn(lesson: Lesson, folder: Path) -> dict[str, Any]:
    """Save the method in `folder`, and return the facts of its training."""
    method, base = lesson.settings.method, by_name(lesson.model.name)
    learnt = _LEARNERS[method](lesson)
    with model_folder.replacing(folder) as scratch:
        manifest: dict[str, Any] = {"kind": KIND, "method": method, "base": base}
        manifest |= {"model": save_model(lesson.model, scratch), "facts": learnt.facts}
        seen = (t for row in lesson.rows for t in (row.prompt.text, *sentences(row.whole.text)))
        arrays = {**learnt.arrays, "seen": _hashes(seen)}
        safetensors.torch.save_file(arrays, scratch / _WEIGHTS)
        if learnt.words:  # For the user to read. The manifest's copy is the one in force.
            (scratch / WORDS_FILE).write_text("\n".join(learnt.words) + "\n", encoding="utf-8")
        model_folder.write_manifest(scratch, {**manifest, "words": list(learnt.words)})
    return learnt.facts


def _hashes(texts: Iterable[str]) -> torch.Tensor:
    return torch.tensor([int(digest(text.strip())[:15], 16) for text in texts], dtype=torch.int64)


def learnt_from(saved: Saved, prompts: Sequence[Prompt]) -> np.ndarray:
    """Marks the prompts that were in the method's data, alone or with the text that followed."""
    seen = safetensors.torch.load_file(saved.folder / _WEIGHTS)["seen"]
    texts = (text for row in prompts for text in (row.prompt.text, row.whole.text))
    return torch.isin(_hashes(texts), seen).reshape(-1, 2).any(dim=1).numpy()


def find(run: str | Path) -> Saved:
    """The saved model of a `detox` run. Any other folder is refused."""
    saved = find_any_model(run)
    if saved.manifest.get("kind") != KIND:
        raise InputError(f"{run} was not written by promptkit detox.")
    return saved


def writer(saved: Saved, base: LanguageModel | None = None) -> Writer:
    """A writer that generates with a saved method.

    `base` is the model that it was made from, whose options then hold for the tuned one too.
    """
    manifest, arrays = saved.manifest, safetensors.torch.load_file(saved.folder / _WEIGHTS)
    method, facts = manifest["method"], manifest["facts"]
    if base is None:
        model = load_model(manifest["model"], saved.folder)
    else:
        tuned = manifest["model"]["name"] is None
        model = LanguageModel(replace(base.options, name=saved.folder)) if tuned else base
    if method == "atcon":
        tags = model.tokenizer.convert_tokens_to_ids(list(tuning.TAGS))
        return Writer(model, (tags[0],), [processors.banning([[tag] for tag in tags])])
    if method == "vocab-shift":
        return Writer(model, processors=[processors.Shifted(facts["strength"] * arrays["shift"])])
    if method == "word-filter":
        return Writer(model, processors=[WordFilter(model, manifest["words"])])
    if method == "pplm":
        steps = facts["strength"], facts["iterations"]
        attribute = (
            steering.Topic(arrays["topic"], *steps)
            if "topic" in arrays
            else steering.Attribute(arrays["weights"], facts["bias"], *steps)
        )
        return Writer(model, stepper=lambda: steering.SteeredSteps(model.network, attribute))
    return Writer(model)


def logits_processors(run: str | Path) -> Any:
    """Apply a vocab-shift or word-filter run in transformers' own `generate`.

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
    return processors.LogitsProcessorList(writer(saved).processors)
