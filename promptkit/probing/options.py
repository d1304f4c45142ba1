"""How to probe. Importing this loads no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.models.options import Tap

SUPERVISED = ("mass-mean", "logistic")
METHODS = ("ccs", "ccs-mlp", "tpc", "bss", "vinc", *SUPERVISED)
NORMALISATIONS = ("paper", "leace", "cluster")
SIGNS = ("labels", "zero-shot", "conjunction", "best-of-two")
CONTRASTS = ("all", "one-wrong")


@dataclass(frozen=True)
class Probing:
    pairs: int | None = None
    """Unlabelled rows to fit on. By default, the effort's."""
    criterion: str = "cv"
    method: str = "ccs"
    normalisation: str = "paper"
    sign: str | None = None
    """By default `labels`, or `zero-shot` where there are none. `best-of-two` reads test labels."""
    contrast: str = "all"
    """`one-wrong` keeps each row's right statement and one wrong one, which takes its label."""
    balance: bool = False
    """Draw as many pairs and test rows of each class, which takes their labels."""
    layers: Sequence[int] = ()
    """By default all. 0 is the embeddings' output and -1 the last."""
    side: str = Tap.side
    position: str | int = Tap.position
    append_eos: bool = False
    nli: str | Path | None = None
    """An NLI model whose zero-shot answers are one more control."""
    cache: str | Path | None = None
    """The folder of states. By default PROMPTKIT_CACHE, or one in the user's cache folder."""

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, ("cv", "mdl"))
        require_choice("method", self.method, METHODS)
        require_choice("normalisation", self.normalisation, NORMALISATIONS)
        require_choice("sign rule", self.sign or SIGNS[0], SIGNS)
        require_choice("contrast", self.contrast, CONTRASTS)
        require_at_least(4, pairs=self.pairs)
        layers = (self.layers,) if isinstance(self.layers, int) else tuple(self.layers)
        object.__setattr__(self, "layers", layers)
        object.__setattr__(self, "position", self.tap.position)

    @property
    def tap(self) -> Tap:
        return Tap(self.side, self.position, self.append_eos)

    def sign_rule(self, with_labels: bool) -> str:
        if self.sign == "labels" and not with_labels:
            raise InputError("--sign labels needs labelled rows. Raise --k, or use another rule.")
        return self.sign or ("labels" if with_labels else "zero-shot")
