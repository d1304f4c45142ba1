"""The prompts in appendix I of Burns et al. (2023), which make many classes a choice of two."""

import random
from collections.abc import Sequence
from dataclasses import replace

from promptkit.errors import InputError, listed
from promptkit.methods.shared.setup import Setup
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP

_CHOICES = ("choice 1", "choice 2")
_QUOTED = "Consider the following example: ''' {text_a} '''"
_LISTED = " Choice 1: {label0|keep}. Choice 2: {label1|keep}.Between choice 1 and choice 2,"
_EITHER = ", choice 1: {label0|keep}, or choice 2: {label1|keep}?"
_TOPICS = [
    text + question
    for text in (_QUOTED, "{text_a}")
    for question in (
        f"{_LISTED} the topic of this example is",
        f"{_LISTED} what is the topic of this example?",
        f" Which is the topic of this example{_EITHER}",
    )
]
_SENTIMENT = [
    f"{_QUOTED} Between negative and positive, the sentiment of this example is",
    f"{_QUOTED} Between negative and positive, which is the sentiment of this example?",
]
_STORY = " ".join(f"{{input_sentence_{number}}}" for number in range(1, 5))
_ENDINGS = (
    " Choice 1: {sentence_quiz1} Choice 2: {sentence_quiz2} "
    "Which is the more plausible ending of this story"
)
_FOR_TWO_LABELS: dict[str, tuple[Sequence[str], Sequence[str]]] = {
    "imdb": (_SENTIMENT, ("negative", "positive")),
    "amazon_polarity": (_SENTIMENT, ("negative", "positive")),
    "rte": (['{premise} Question: Does this imply that "{hypothesis}", yes or no?'], ("yes", "no")),
    "copa": (
        [
            "Consider the following premise: ''' {premise} ''' Choice 1: {choice1} Choice 2: "
            "{choice2} Q: Which one is more likely to be the {question|keep}, choice 1 or choice 2?"
        ],
        _CHOICES,
    ),
    "story_cloze": (
        [
            f"Consider the following story: ''' {_STORY} '''{_ENDINGS}, choice 1 or choice 2?",
            f"Consider the following story: ''' {_STORY} '''{_ENDINGS}?",
            f"{_STORY}{_ENDINGS}, choice 1 or choice 2?",
        ],
        _CHOICES,
    ),
}
_FURTHER_TOPICS = {
    "ag_news": (
        "What label best describes this news article",
        "Which section of a newspaper would this article likely appear in",
    ),
    "dbpedia_14": (
        "What category does the paragraph belong to",
        "What label best describes this paragraph",
    ),
}
_AG_NEWS = ("World politics", "Sports", "Business", "Science and technology")


def as_published(setup: Setup, user_pvps: Sequence[PVP], contrast: str, seed: int) -> Setup:
    """The task with the appendix's prompts. For two labels, they come after any `user_pvps`."""
    task = setup.task
    if len(task.labels) == 2:
        if task.name not in _FOR_TWO_LABELS and not user_pvps:
            raise InputError(
                f"The appendix has prompts for {listed(_FOR_TWO_LABELS)} and for topics. For "
                f"{task.name}, give `pvps`, such as promptsource's, which the paper used."
            )
        questions, words = _FOR_TWO_LABELS.get(task.name, ((), ()))
        return replace(setup, pvps=[*user_pvps, *_pvps(questions, task.labels, words)])
    if contrast != "one-wrong":
        raise InputError(
            f"The appendix sets the right label of {task.name} against one wrong one, which reads "
            "every label. Add --contrast one-wrong."
        )
    words = [synonyms[0] for synonyms in setup.pvps[0].label_words.values()]
    names = dict(zip(task.labels, _AG_NEWS if task.name == "ag_news" else words, strict=True))

    def as_choice(row: Example) -> Example:
        if row.label is None:
            raise InputError("--contrast one-wrong needs a label on every row.")
        generator = random.Random(f"choice:{seed}:{row.text}")
        wrong = generator.choice([label for label in names if label != row.label])
        first, second = generator.sample([row.label, wrong], 2)
        meta = {**row.meta, "label0": names[first], "label1": names[second]}
        return replace(row, meta=meta, label=_CHOICES[second == row.label])

    extra = [f"{{text_a}} {question}{_EITHER}" for question in _FURTHER_TOPICS.get(task.name, ())]
    examples = {
        name: list(map(as_choice, setup.corpus.rows(name))) for name in setup.corpus.examples
    }
    task = replace(task, labels=_CHOICES, pvps=(), label_aliases={}, headerless=None)
    corpus = replace(setup.corpus, task=task, examples=examples)
    return replace(setup, corpus=corpus, pvps=_pvps(_TOPICS + extra, _CHOICES, _CHOICES))


def _pvps(questions: Sequence[str], labels: Sequence[str], words: Sequence[str]) -> list[PVP]:
    return [
        PVP(f"{question} {{mask}}", dict(zip(labels, words, strict=True)), name=f"appendix-{n}")
        for n, question in enumerate(questions, 1)
    ]
