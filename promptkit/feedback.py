"""Warnings and progress bars: how library code speaks without printing."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_TALLY = re.compile(r"(\d+) of (\d+) (rows .*)")

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_from_command: ContextVar[bool] = ContextVar("from_command", default=False)


class PromptkitWarning(UserWarning):
    """Something that a result's reader should know."""


def warn(sentence: str) -> None:
    """Add to the running command's `warnings`, or give a Python warning outside of one."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(sentence, PromptkitWarning, stacklevel=2)
    elif sentence not in collected:
        collected.append(sentence)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def warn_over_parts(parts: Iterable[tuple[int, list[str]]]) -> None:
    """Give as one the warnings of several (row count, warnings) parts of a file."""
    counts, total = Counter[str](), 0
    for rows, sentences in parts:
        total += rows
        for sentence in sentences:
            if tally := _TALLY.fullmatch(sentence):
                counts[tally[3]] += int(tally[1])
            else:
                warn(sentence)
    for what, count in counts.items():
        warn(f"{min(count, total)} of {total} {what}")


def warnings_so_far() -> list[str]:
    return list(_collected.get() or [])


@contextmanager
def command_output() -> Iterator[None]:
    """Send notes and progress to stderr even when it is a log file."""
    token = _from_command.set(True)
    try:
        yield
    finally:
        _from_command.reset(token)


def note(sentence: str) -> None:
    if _from_command.get():
        print(sentence, file=sys.stderr)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    from tqdm.auto import tqdm

    to_log = _from_command.get() and not sys.stderr.isatty()
    pace: dict[str, Any] = {"disable": False, "mininterval": 15} if to_log else {"disable": None}
    yield from tqdm(items, description, total, leave=False, delay=1, **pace)
