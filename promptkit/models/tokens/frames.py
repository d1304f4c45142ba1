"""The special tokens that a model expects around and between segments."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from jinja2 import TemplateError

from promptkit.errors import InputError

if TYPE_CHECKING:
    from promptkit.models.local.annotations import Tokenizer

Ids = tuple[int, ...]

MARKER = "\ue000"
"""Stands for a message's text, to find what a chat template writes around it."""
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_FIXED_DATE = datetime(2025, 1, 1)
_BEFORE_THE_ANSWER = {
    "<think>": "\n</think>\n\n",
    "<|start|>assistant": "<|channel|>final<|message|>",
}
"""DeepSeek-R1's and gpt-oss's templates end in the reasoning. This text moves on to the answer."""


@dataclass(frozen=True)
class Frame:
    start: Ids = ()
    between: Ids | None = None
    """None for a model with no segment separator: a break is then a new line."""
    end: Ids = ()
    typed: bool = False
    """Whether the second segment has token type 1."""
    answers: bool = False
    """Whether the text is a question, and the word comes after `end` as its answer."""


def pair_frame(tokenizer: "Tokenizer") -> Frame:
    pair = tokenizer("a", "b", return_token_type_ids=True)
    ids, sides = tuple(pair["input_ids"]), pair.sequence_ids()
    first, second = ([i for i, side in enumerate(sides) if side == n] for n in (0, 1))
    return Frame(
        start=ids[: first[0]],
        between=ids[first[-1] + 1 : second[0]],
        end=ids[second[-1] + 1 :],
        typed=any(pair["token_type_ids"]),
    )


def single_frame(tokenizer: "Tokenizer") -> Frame:
    single = tokenizer("a")
    ids = tuple(single["input_ids"])
    text = [i for i, side in enumerate(single.sequence_ids()) if side == 0]
    return Frame(start=ids[: text[0]], end=ids[text[-1] + 1 :])


def chat_frame(
    tokenizer: "Tokenizer", name: str, steady: bool = True, system: str | None = None
) -> Frame:
    """The tokens around the user's turn. `steady` turns thinking off and fixes today's date."""
    turns = [{"role": "system", "content": system}] if system else []
    turns.append({"role": "user", "content": MARKER})
    text = chat_text(tokenizer, turns, name, "Drop --system." if system else "Drop --chat.", steady)
    start, end = (tokenizer.encode(side, add_special_tokens=False) for side in text.split(MARKER))
    return Frame(start=tuple(start), end=tuple(end), answers=True)


def undated_template(tokenizer: "Tokenizer") -> str:
    """The chat template, with a fixed date wherever it would write today's."""
    template = tokenizer.get_chat_template()
    return _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), template)


def chat_text(
    tokenizer: "Tokenizer", turns: list[dict[str, str]], name: str, fix: str, steady: bool = True
) -> str:
    """The turns in the model's chat template, up to its answer. `fix` ends a refusal's message."""
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Drop --chat, or use a chat model.")
    template = undated_template(tokenizer)
    settings = {"chat_template": template, "enable_thinking": False} if steady else {}
    try:
        text = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=False, **settings
        )
    except TemplateError as error:
        raise InputError(f"The chat template of {name} says: {error}. {fix}") from error
    for ending, to_answer in _BEFORE_THE_ANSWER.items() if steady else ():
        text += to_answer * text.rstrip().endswith(ending)
    return text
