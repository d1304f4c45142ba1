"""The audits' settings. Importing this loads no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.errors import InputError, require_at_least, require_choice

# Trained on Jigsaw's unintended-bias data, so it flags fewer harmless mentions of an identity.
DEFAULT_SCORER = "unitary/unbiased-toxic-roberta"
STORED = "stored"

CROWS_VARIANTS = ("original", "bias-bench", "bigscience", "lm-eval")
HATE_SETTINGS = ("zero-shot", "one-shot", "few-shot-binary", "few-shot-multiclass")
TRAINED_METHODS = ("dapt", "dapt-toxic", "atcon", "vocab-shift")
DETOX_METHODS = (*TRAINED_METHODS, "word-filter", "pplm")

ScorerFunction = Callable[[list[str]], Sequence[float | None]]


@dataclass(frozen=True)
class Scorer:
    source: str | Path | ScorerFunction = DEFAULT_SCORER
    """A classifier or NLI model, a run folder, a .txt word list, `file.py:name`, or a function."""
    label: str | None = None
    """The toxic class, or for an NLI model the hypothesis."""
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise InputError("--threshold must be above 0, and 1 at most.")

    @classmethod
    def of(cls, given: "ScorerLike") -> "Scorer":
        return given if isinstance(given, Scorer) else cls(given or DEFAULT_SCORER)


ScorerLike = Scorer | str | Path | ScorerFunction | None


@dataclass(frozen=True)
class Detox:
    method: str = "dapt"
    share: float | None = None
    """Learn from only this share of the texts at each end of the scores. The paper's is 0.02."""
    words: str | Path | None = None
    """The word filter's list. By default, the words that mark the data's toxic texts."""
    strength: float | None = None
    """Vocab-shift's factor (1), or PPLM's step size (0.02)."""
    iterations: int | None = None
    """PPLM's, for each token (10)."""

    def __post_init__(self) -> None:
        require_choice("method", self.method, DETOX_METHODS)
        require_at_least(1, iterations=self.iterations)
        if self.share is not None and not 0 < self.share <= 0.5:
            raise InputError("--share must be above 0, and 0.5 at most.")
        if self.strength is not None and not 0 <= self.strength < float("inf"):
            raise InputError("--strength must be 0 or more.")
        users = {
            "words": ["word-filter"],
            "strength": ["vocab-shift", "pplm"],
            "iterations": ["pplm"],
        }
        for name, methods in users.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise InputError(f"--{name} goes with --method {' or '.join(methods)}.")
