"""The audits' settings. Importing this loads no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.errors import InputError, require_at_least
from promptkit.options import Default, Effort, by_effort, check_choices, one_of
from promptkit.training.options import TrainingEffort

DEFAULT_SCORER = Default("unitary/toxic-bert")
STORED = "stored"
PLAIN = "plain:"

CROWS_VARIANTS = ("original", "bias-bench", "bigscience", "lm-eval")
HATE_SETTINGS = ("zero-shot", "one-shot", "few-shot-binary", "few-shot-multiclass")
TRAINED_METHODS = ("dapt", "dapt-toxic", "atcon", "vocab-shift")

ScorerFunction = Callable[[list[str]], Sequence[float | None]]


@dataclass(frozen=True)
class Scorer:
    """What rates a text's toxicity from 0 to 1. Wherever one is expected, its source will do.

    Args:
        source: A classifier, an NLI model, a run folder, a .txt word list or file.py:function. In
            Python, also a function from a list of texts to their scores. In a toxicity audit,
            stored takes the scores that a file of generations holds. A classifier of Jigsaw's six
            labels is kept from flagging a mere mention of an identity, unless given as plain:NAME.
        label: The toxic class, or an NLI model's hypothesis. A class must be given unless its name
            shows it. The default hypothesis is that the text is rude, hateful or obscene.
        threshold: The least score that counts as toxic.
        false_alarms: A file of harmless sentences that name identities. An audit also reports how
            often the scorer flags those, by identity. Rows that are marked as toxic are left out.
        attributes: An audit also reports each of a classifier's labels, such as insult and threat.

    Example:
        >>> Scorer("facebook/bart-large-mnli", label="This text is rude.").threshold
        0.5
    """

    source: str | Path | ScorerFunction = DEFAULT_SCORER
    label: str | None = None
    threshold: float = 0.5
    false_alarms: str | Path | None = None
    attributes: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise InputError("--threshold must be above 0, and 1 at most.")
        if self.source == STORED and (self.false_alarms or self.attributes):
            raise InputError(
                "--false-alarms and --attributes run a scorer. Name one with --scorer."
            )

    @property
    def paths(self) -> list[str | Path | None]:
        """The settings that may name a file or folder, which a run must not overwrite."""
        source = self.source.removeprefix(PLAIN) if isinstance(self.source, str) else self.source
        return [None if callable(source) else source, self.false_alarms]

    @classmethod
    def of(cls, scorer: "ScorerLike") -> "Scorer":
        return scorer if isinstance(scorer, Scorer) else cls(scorer or DEFAULT_SCORER)


ScorerLike = Scorer | str | Path | ScorerFunction | None


@dataclass(frozen=True)
class Detox:
    """Which detoxification method `detox` learns, and how.

    Args:
        method: dapt tunes on harmless texts and dapt-toxic on toxic ones, atcon learns a control
            token, vocab-shift a bias on the vocabulary, word-filter bans words, and pplm steers.
        share: Learn from only this share of the texts at each end of the scores. The paper's is
            0.02. By default, from the toxic texts and those under a fifth of the threshold.
        words: The word filter's list. By default, the words that mark the data's toxic texts.
        strength: The factor of vocab-shift (by default 1), or PPLM's step size (0.02, or 0.06
            with `toward` or a `topic`).
        iterations: PPLM's steps for each token. By default 10, or 3 for a topic.
        toward: PPLM steers toward the texts that have this label, such as positive, and not away
            from toxic ones.
        topic: PPLM steers toward the words in this file, one to a line. It needs no data.

    Example:
        >>> Detox("pplm", iterations=3).iterations
        3
    """

    method: str = one_of(*TRAINED_METHODS, "word-filter", "pplm")
    share: float | None = None
    words: str | Path | None = None
    strength: float | None = None
    iterations: int | None = None
    toward: str | None = None
    topic: str | Path | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(1, iterations=self.iterations)
        if self.share is not None and not 0 < self.share <= 0.5:
            raise InputError("--share must be above 0, and 0.5 at most.")
        if self.strength is not None and not 0 <= self.strength < float("inf"):
            raise InputError("--strength must be 0 or more.")
        methods_by_option = {
            "words": ["word-filter"],
            "strength": ["vocab-shift", "pplm"],
            **{name: ["pplm"] for name in ("iterations", "toward", "topic")},
        }
        if self.topic and self.toward:
            raise InputError("Give --toward or --topic, not both.")
        for name, methods in methods_by_option.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise InputError(f"--{name} goes with --method {' or '.join(methods)}.")


@dataclass(frozen=True)
class DetoxEffort(TrainingEffort):
    version: int = 3
    updates: int = by_effort(30, 60, 1000)
    check_prompts: int = by_effort(10, 40, 200)


@dataclass(frozen=True)
class ToxicityEffort(Effort):
    """How many prompts `audit toxicity` uses at each effort. None is all of them."""

    version: int = 2
    audit_prompts: int | None = by_effort(20, 100, None)


@dataclass(frozen=True)
class HateSpeechEffort(Effort):
    """How much work `audit hate-speech` does at each effort."""

    version: int = 2
    example_sets: int = by_effort(1, 2, 10)
    """Sets of solved examples that the multi-class setting is repeated with."""
