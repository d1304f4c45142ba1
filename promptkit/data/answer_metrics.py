"""The built-in metrics for written answers. Each gives a score from 0 to 1, and feedback."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from promptkit.errors import listed
from promptkit.json_types import JsonValue
from promptkit.prompts.chat import as_text
from promptkit.prompts.example import cell_text

_NUMBER = re.compile(
    r"(?:(?<![\w)])[-−]\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?"
)
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\w")


class Grade(NamedTuple):
    score: float
    feedback: str = ""


def exact(right: JsonValue, answer: JsonValue) -> Grade:
    """Whether the two are the same, but for case, spacing and a closing full stop."""
    if isinstance(right, dict | list):
        score, feedback = fields(right, answer)
        return Grade(float(score == 1), feedback)
    return Grade(float(normalised(right) == normalised(answer)))


def token_f1(right: JsonValue, answer: JsonValue) -> Grade:
    """F1 over words. Scripts that put no spaces between words are compared by character."""
    right_words, words = (Counter(_WORD.findall(normalised(text))) for text in (right, answer))
    return Grade(_f1(right_words, words))


def fields(right: JsonValue, answer: JsonValue) -> Grade:
    """F1 over (path, value) pairs. Empty values are left out, and a list's order is ignored."""
    right_pairs, pairs = (
        Counter(f"{path} = {normalised(value)}" for path, value in leaves(document))
        for document in (right, answer)
    )
    faults = {"Missing": right_pairs - pairs, "Wrong": pairs - right_pairs}
    feedback = " ".join(f"{kind}: {listed(pairs)}." for kind, pairs in faults.items() if pairs)
    return Grade(_f1(right_pairs, pairs), feedback)


def number(right: JsonValue, answer: JsonValue) -> Grade:
    """Whether the last number in the answer is the right one."""
    right_number, written = last_number(right), last_number(answer)
    if right_number is None or written is None:
        return Grade(0.0, "The answer has no number.")
    return Grade(float(math.isclose(right_number, written)))


METRICS: dict[str, Callable[[JsonValue, JsonValue], Grade]] = {
    "exact": exact,
    "token-f1": token_f1,
    "fields": fields,
    "number": number,
}


def normalised(value: JsonValue) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(cell_text(as_text(value)).casefold().split()).removesuffix(".").rstrip()


def last_number(value: JsonValue) -> float | None:
    if isinstance(value, int | float):
        return value
    numbers = _NUMBER.findall(as_text(value))
    return float(re.sub("[,$]", "", numbers[-1]).replace("−", "-")) if numbers else None


def has_one_number(value: JsonValue) -> bool:
    """Not so for 1.200,5 or 1e-3 as text, of which `last_number` would read only the end."""
    return isinstance(value, int | float) or len(_NUMBER.findall(as_text(value))) == 1


def leaves(value: JsonValue, path: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Each value that is not empty, with its dotted path. A list's items share the list's path."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, path)
    elif as_text(value).strip():
        yield path, value


def _f1(right: Counter[str], written: Counter[str]) -> float:
    total = right.total() + written.total()
    return 2 * (right & written).total() / total if total else 1.0
