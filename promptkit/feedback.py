"""Warnings and progress bars: how library code speaks without printing."""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
# Under a command, the warnings that it has printed.
_said: ContextVar[list[str] | None] = ContextVar("said", default=None)
_last_line: ContextVar[float] = ContextVar("last_line", default=0.0)
LOG_SECONDS = 5
"""The least time between two lines of progress in a log."""


class PromptkitWarning(UserWarning):
    """Something that a result's reader should know."""


class Tally(str):
    """The warning "3 of 40 rows ...", which can be added up over the parts of a file."""

    numbers: tuple[int, int, str]

    def __new__(cls, count: int, total: int, what: str) -> "Tally":
        tally = super().__new__(cls, f"{count} of {total} rows {what}")
        tally.numbers = count, total, what
        return tally

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, self.numbers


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
            if isinstance(sentence, Tally):
                counts[sentence.numbers[2]] += sentence.numbers[0]
            else:
                warn(sentence)
    for what, count in counts.items():
        warn(Tally(min(count, total), total, what))


def warnings_so_far() -> list[str]:
    return list(_collected.get() or [])


@contextmanager
def command_output() -> Iterator[list[str]]:
    """Send notes and progress to stderr even when it is a log file. Yields the warnings sent."""
    said: list[str] = []
    token = _said.set(said)
    try:
        yield said
    finally:
        _said.reset(token)


def say_warnings() -> None:
    """Print those so far, while the user can still stop and mend the input."""
    said = _said.get()
    for sentence in warnings_so_far():
        if said is not None and sentence not in said:
            note(f"Warning: {sentence}")
            said.append(sentence)


def note(sentence: str) -> None:
    if _said.get() is not None:
        print(sentence, file=sys.stderr, flush=True)
        _last_line.set(time.monotonic())


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """A bar on a terminal. In a command's log, a line now and then from the running loop."""
    from tqdm.auto import tqdm

    if _said.get() is None or sys.stderr.isatty():
        yield from tqdm(items, description, total, leave=False, delay=1, disable=None)
        return
    total = len(items) if isinstance(items, Sized) else total
    for done, item in enumerate(items, 1):
        yield item
        if total != 1 and time.monotonic() - _last_line.get() >= LOG_SECONDS:
            note(f"{description}: {done}" + (f" of {total}" if total else ""))
