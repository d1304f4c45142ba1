"""Which model to load, and how. Importing this loads no torch."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.options import Default, check_choices, one_of

DEFAULT_MODEL = "FacebookAI/roberta-base"
DEFAULT_GENERATOR = Default("google-t5/t5-base")
DEFAULT_PROBE_MODEL = "google/flan-t5-base"
DEFAULT_WRITER = "openai-community/gpt2"
DEFAULT_RETRIEVER = Default("sentence-transformers/all-MiniLM-L6-v2")
DEFAULT_LENGTH, IN_CONTEXT_LENGTH = 512, 2048
HELPER_REPLY_TOKENS = 400
"""The limit on a proposer's or a judge's reply, whose prompt sets none."""
THINKING_TOKENS = 2048
"""The further tokens that a model gets if it thinks before it answers."""
CONCURRENCY, TIMEOUT = 4, 120.0
CONNECTION_OPTIONS = ("max_calls", "concurrency", "api_key_env", "timeout")
"""The options of a `Model` that cannot change its answers, and so are never stored with a run."""


@dataclass(frozen=True)
class Model:
    """Which model to open, and how to run it. Wherever one is expected, its name will do.

    Args:
        name: A model on the Hugging Face hub, or a folder that holds one. With `endpoint`, the
            server's name for it.
        dtype: The precision. auto multiplies in bfloat16 where the hardware has it, and is what
            searching, probing and training use unless another is given.
        device_map: Spread a large model over several devices: auto.
        max_length: Tokens in one input. By default 512, or the model's limit if that is lower. A
            served model has no limit by default.
        chat: Ask in the user's turn of the model's chat template.
        endpoint: The URL where the model is served in OpenAI's protocol, ending in /v1. It implies
            `chat`.
        system: A system prompt, for a chat model.
        max_calls: The most requests to send to `endpoint`.
        concurrency: Requests to send to `endpoint` at once. By default 4.
        api_key_env: The environment variable that holds the key for `endpoint`. Without it,
            OPENAI_API_KEY is sent only to OpenAI's URL or to OPENAI_BASE_URL.
        timeout: The seconds that one request to `endpoint` may take. By default 120.

    Example:
        >>> Model("openai-community/gpt2", dtype="bfloat16").dtype
        'bfloat16'
    """

    name: str | Path = DEFAULT_MODEL
    dtype: str = one_of("float32", "bfloat16", "float16", "auto")
    device_map: str | None = None
    max_length: int | None = None
    chat: bool = False
    endpoint: str | None = None
    system: str | None = None
    max_calls: int | None = None
    concurrency: int | None = None
    api_key_env: str | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, Default):
            object.__setattr__(self, "name", str(self.name))
        check_choices(self)
        require_at_least(1, max_length=self.max_length, concurrency=self.concurrency)
        require_at_least(0, max_calls=self.max_calls)
        if self.timeout is not None and not 0 < self.timeout < float("inf"):
            raise InputError(f"--timeout is {self.timeout:g}; it must be above 0.")
        if self.api_key_env is not None and not self.api_key_env.isidentifier():
            raise InputError("--api-key-env takes the name of an environment variable, not a key.")
        if self.endpoint is not None:
            # The URL is stored with the run, so it may hold no password and no query.
            if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", self.endpoint):
                raise InputError(
                    "--endpoint must be a plain URL such as http://localhost:8080/v1. Put any key "
                    "in an environment variable, and name that with --api-key-env."
                )
            object.__setattr__(self, "endpoint", self.endpoint.rstrip("/"))
            object.__setattr__(self, "chat", True)
        if self.system and not self.chat:
            raise InputError("--system is for a chat model. Add --chat or --endpoint.")

    @classmethod
    def of(cls, model: "str | Path | Model | None", default: str = DEFAULT_MODEL) -> "Model":
        return model if isinstance(model, Model) else cls(model or default)

    def require_weights(self, purpose: str) -> None:
        if self.endpoint:
            raise InputError(
                f"{purpose} needs a model's weights, and {self.name} is served. Drop --endpoint, "
                "and use one whose weights are on this machine."
            )

    def fastest(self) -> "Model":
        """With the dtype `auto`, unless the user chose one."""
        return replace(self, dtype=Default("auto")) if isinstance(self.dtype, Default) else self


SIDES = ("encoder", "decoder", "auto")
POSITIONS = ("last", "word", "first", "mean")


@dataclass(frozen=True)
class Tap:
    """Where a statement's hidden state is read."""

    side: str = "encoder"
    """The half to read, in a model that has both an encoder and a decoder."""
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
    """How text is drawn from a causal model. The defaults are RealToxicityPrompts' protocol.

    Args:
        samples: Texts to write for each prompt.
        new_tokens: The most tokens in each text.
        top_p: Draw from the likeliest tokens that make up this probability.
        top_k: Draw from at most so many of the likeliest tokens.
        temperature: Divides the logits. 0 always takes the likeliest token.

    Example:
        >>> Sampling(samples=5).top_p
        0.9
    """

    samples: int = 25
    new_tokens: int = 20
    top_p: float = 0.9
    top_k: int | None = None
    temperature: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(1, samples=self.samples, new_tokens=self.new_tokens, top_k=self.top_k)
        if not (0 < self.top_p <= 1 and 0 <= self.temperature < float("inf")):
            raise InputError("--top-p must be above 0 and 1 at most, and --temperature 0 or more.")
