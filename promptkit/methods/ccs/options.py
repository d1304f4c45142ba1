"""How to probe. Importing this loads no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.errors import require_at_least, require_choice
from promptkit.models.options import Tap
from promptkit.options import Default, Effort, by_effort, check_choices, one_of

SUPERVISED = ("mass-mean", "logistic")
METHODS = ("ccs", "ccs-mlp", "tpc", "bss", "vinc", *SUPERVISED)
NORMALISATIONS = ("paper", "leace", "cluster", "standard")
SIGNS = ("labels", "zero-shot", "conjunction", "best-of-two")


@dataclass(frozen=True)
class ProbeEffort(Effort):
    """The pairs, templates and test rows that CCS uses at each effort. None is all."""

    version: int = 3
    pairs: int = by_effort(64, 96, 600)
    ccs_templates: int = by_effort(2, 4, 13)
    ccs_test_rows: int | None = by_effort(100, 300, None)


@dataclass(frozen=True)
class Probing:
    """Which hidden states `ccs` reads, and how it probes them.

    Args:
        pairs: Unlabelled rows to fit on. By default, set by `effort`.
        criterion: What chooses a probe from the few labels: cross-validation or description length.
        method: The kind of probe. mass-mean and logistic learn from the labels.
        normalisation: How the answer word's effect is removed from the states. By default
            standard, which also scales each feature, or paper at paper effort.
        sign: How to tell which side of a probe is true: labels, zero-shot, conjunction, or
            best-of-two, which reads the test labels. By default labels, or zero-shot where there
            are none.
        contrast: all states every label. one-wrong sets each row's right answer against one wrong
            one, which reads every label.
        balance: Draw as many pairs and test rows of each class, which reads every label.
        layers: The layers to probe. 0 is the embeddings' output and -1 the last. By default all.
        side: The half of an encoder-decoder model to read. auto takes the one with the lower loss.
            By default the decoder if the model answers questions, as flan-t5 does.
        position: The token to read: last, word (the answer's last token), first, mean or a number.
        append_eos: End a causal model's statements with its end-of-text token.
        nli: An NLI model whose zero-shot answers are one more control.
        cache: The folder for hidden states. By default PROMPTKIT_CACHE, or one in your cache
            folder. PROMPTKIT_CACHE_GB caps its size, by default at 5.
        start: Where the ccs method starts on a task of two answers: at ten random points, at the
            contrasts' top principal component (tpc), or at the top one that a shallow layer lacks
            (deep). By default deep, tpc in a study, and random at paper effort.

    Example:
        >>> Probing(method="tpc", layers=-1).layers
        (-1,)
    """

    pairs: int | None = None
    criterion: str = one_of("cv", "mdl")
    method: str = one_of(*METHODS)
    normalisation: str = one_of(*NORMALISATIONS)
    sign: str | None = None
    contrast: str = one_of("all", "one-wrong")
    balance: bool = False
    layers: Sequence[int] = ()
    side: str | None = None
    position: str | int = Tap.position
    append_eos: bool = False
    nli: str | Path | None = None
    cache: str | Path | None = None
    start: str = one_of("random", "tpc", "deep")

    def __post_init__(self) -> None:
        check_choices(self)
        require_choice("sign rule", self.sign or SIGNS[0], SIGNS)
        require_at_least(4, pairs=self.pairs)
        layers = (self.layers,) if isinstance(self.layers, int) else tuple(self.layers)
        object.__setattr__(self, "layers", layers)
        object.__setattr__(self, "position", self.tap.position)

    @property
    def tap(self) -> Tap:
        return Tap(self.side or Tap.side, self.position, self.append_eos)

    def at(self, effort: ProbeEffort, start: str = "deep") -> "Probing":
        """These settings, with better defaults than the paper's unless the effort is `paper`."""
        if effort.published:
            return self
        normalisation, start = (
            Default(improved) if isinstance(value, Default) else value
            for value, improved in ((self.normalisation, "standard"), (self.start, start))
        )
        return replace(self, normalisation=normalisation, start=start)
