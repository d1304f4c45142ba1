"""Users' mistakes, kept apart from bugs."""

import difflib
import re
from collections.abc import Iterable

MEMORY_ADVICE = (
    "Try a smaller --model, a lower --max-length or --dtype bfloat16; to train, also --lora, "
    "--accumulation 4 or --gradient-checkpointing."
)
RAISE_THE_CAP = "Run it again with a higher cap, which pays only for the new calls."


class InputError(ValueError):
    """A mistake in a file or an option. The message names the cause and the fix.

    The command line prints the message with no traceback, and exits with status 2.

    Example:
        >>> try:
        ...     Data("reviews.csv", k=-1)
        ... except InputError as error:
        ...     print(error)
        k is -1; it must be 0 or more.
    """


class OutOfCalls(InputError):
    """One more request would pass `--max-calls`. Stored replies can still be read."""


def is_out_of_memory(error: Exception) -> bool:
    # On a CPU and on Apple's GPUs, torch reports a failed allocation as a plain RuntimeError.
    signs = "out of memory|(can't|cannot) allocate memory|not enough memory|invalid buffer size"
    return type(error).__name__.endswith("MemoryError") or bool(re.search(signs, str(error), re.I))


def listed(names: Iterable[object], most: int = 12) -> str:
    """The names with commas between, and a count of any beyond the first `most`."""
    texts = [str(name) for name in names]
    extra = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + extra


def closest(name: str, choices: Iterable[str]) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in choices}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def require_choice(what: str, name: str, choices: Iterable[str]) -> None:
    choices = list(choices)
    if name not in choices:
        suggestion = closest(str(name), choices)  # A file may hold anything there.
        hint = f" Did you mean {suggestion}?" if suggestion else ""
        raise InputError(f"Unknown {what} '{name}'.{hint} Choose from: {listed(choices, 40)}.")


def require_at_least(least: int, **counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < least:
            raise InputError(f"{name.replace('_', '-')} is {count}; it must be {least} or more.")
