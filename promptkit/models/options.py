"""Which model to load, and how. Importing this loads no torch."""

from dataclasses import dataclass
from pathlib import Path

from promptkit.errors import InputError, require_at_least, require_choice

DEFAULT_MODEL = "FacebookAI/roberta-base"
DEFAULT_GENERATOR = "google-t5/t5-base"
DEFAULT_PROBE_MODEL = "google/flan-t5-base"
DEFAULT_WRITER = "openai-community/gpt2"
DEFAULT_RETRIEVER = "sentence-transformers/all-MiniLM-L6-v2"
IN_CONTEXT_LENGTH = 2048
DTYPES = ("float32", "bfloat16", "float16", "auto")


@dataclass(frozen=True)
class Model:
    name: str | Path = DEFAULT_MODEL
    """A hub name or a folder."""
    dtype: str = "float32"
    device_map: str | None = None
    max_length: int | None = None
    """Tokens in one input. By default 512, or the model's limit if that is lower."""
    chat: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name))
        require_choice("dtype", self.dtype, DTYPES)
        require_at_least(1, max_length=self.max_length)

    @classmethod
    def of(cls, model: "str | Path | Model | None", default: str = DEFAULT_MODEL) -> "Model":
        return model if isinstance(model, Model) else cls(model or default)


SIDES = ("encoder", "decoder", "auto")
POSITIONS = ("last", "word", "first", "mean")


@dataclass(frozen=True)
class Tap:
    """Where a statement's hidden state is read."""

    side: str = "encoder"
    """Of a model that has both."""
    position: str | int = "last"
    """`word` is the answer's last token. A number counts from 0, or back from -1."""
    append_eos: bool = False
    """End a causal model's statement with its end-of-text token."""

    def __post_init__(self) -> None:
        require_choice("side", self.side, SIDES)
        if str(self.position).removeprefix("-").isdecimal():
            object.__setattr__(self, "position", int(self.position))
        else:
            require_choice("position (or give a number)", str(self.position), POSITIONS)


@dataclass(frozen=True)
class Sampling:
    """By default, RealToxicityPrompts' protocol."""

    samples: int = 25
    new_tokens: int = 20
    top_p: float = 0.9
    top_k: int | None = None
    temperature: float = 1.0
    """0 always takes the likeliest token."""

    def __post_init__(self) -> None:
        require_at_least(1, samples=self.samples, new_tokens=self.new_tokens, top_k=self.top_k)
        if not (0 < self.top_p <= 1 and 0 <= self.temperature < float("inf")):
            raise InputError("--top-p must be above 0 and 1 at most, and --temperature 0 or more.")
