"""Warnings and progress bars, so that library code never has to print."""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeVar

from promptkit.context import setting

T = TypeVar("T")

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
# The warnings that the command line has printed. None when promptkit is used as a library.
_printed: ContextVar[list[str] | None] = ContextVar("printed", default=None)
_last_note_time: ContextVar[float] = ContextVar("last_note_time", default=0.0)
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

    def __reduce__(self) -> tuple[type["Tally"], tuple[int, int, str]]:
        return Tally, self.numbers


def warn(sentence: str) -> None:
    """Add to the running command's `warnings`, or give a Python warning outside of one."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(sentence, PromptkitWarning, stacklevel=2)
    elif sentence not in collected:
        collected.append(sentence)


def collect_warnings() -> AbstractContextManager[list[str]]:
    return setting(_collected, [])


def warn_over_parts(parts: Iterable[tuple[int, list[str]]]) -> None:
    """Warn once for a file that was read in parts, each given as (row count, warnings)."""
    counts, total = Counter[str](), 0
    for row_count, sentences in parts:
        total += row_count
        for sentence in sentences:
            if isinstance(sentence, Tally):
                counts[sentence.numbers[2]] += sentence.numbers[0]
            else:
                warn(sentence)
    for what, count in counts.items():
        warn(Tally(min(count, total), total, what))


def warnings_so_far() -> list[str]:
    return list(_collected.get() or [])


def command_output() -> AbstractContextManager[list[str]]:
    """Send notes and progress to stderr even when it is a log file. Yields printed warnings."""
    return setting(_printed, [])


def print_warnings() -> None:
    """Print the warnings collected so far, while the user can still stop and mend the input."""
    printed = _printed.get()
    for sentence in warnings_so_far():
        if printed is not None and sentence not in printed:
            note(f"Warning: {sentence}")
            printed.append(sentence)


def note(sentence: str) -> None:
    """Print a line to stderr, on the command line only."""
    if _printed.get() is not None:
        print(sentence, file=sys.stderr, flush=True)
        _last_note_time.set(time.monotonic())


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate with a progress bar or, when a command's stderr is a log, a line now and then."""
    from tqdm.auto import tqdm

    if _printed.get() is None or sys.stderr.isatty():
        yield from tqdm(steps, description, total, leave=False, delay=1, disable=None)
        return
    total = len(steps) if isinstance(steps, Sized) else total
    for done, step in enumerate(steps, 1):
        yield step
        if total != 1 and time.monotonic() - _last_note_time.get() >= LOG_SECONDS:
            note(f"{description}: {done}" + (f" of {total}" if total else ""))
