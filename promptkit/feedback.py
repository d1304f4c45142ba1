"""Warnings and progress bars, so that library code never has to print."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

from promptkit.context import setting

T = TypeVar("T")

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_SHORTEST_SILENCE, _LONGEST_SILENCE = 10, 600
"""The seconds between two lines of progress in a log."""


@dataclass
class _Stderr:
    """What a command has printed so far, and how far its work has got."""

    started: float
    warnings: list[str] = field(default_factory=list)
    stages: dict[object, str] = field(default_factory=dict)
    """Each loop that is under way, the outermost first."""
    due: float = _SHORTEST_SILENCE

    def log_if_due(self) -> None:
        """The lines come ever more seldom, so that a whole command has only a few."""
        if (elapsed := monotonic() - self.started) >= self.due:
            note(f"After {elapsed:,.0f} s: {'; '.join(self.stages.values())}")
            self.due = elapsed + min(2 * elapsed, _LONGEST_SILENCE)


# None when promptkit is used as a library.
_stderr: ContextVar[_Stderr | None] = ContextVar("stderr", default=None)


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


def command_output() -> AbstractContextManager[object]:
    """Send notes and progress to stderr even when it is a log file."""
    return setting(_stderr, _Stderr(monotonic()))


def print_warnings(more: Iterable[str] = ()) -> None:
    """Print the warnings so far and any `more`, each only once in a command."""
    for sentence in (*warnings_so_far(), *more):
        if (stderr := _stderr.get()) and sentence not in stderr.warnings:
            note(f"Warning: {sentence}")
            stderr.warnings.append(sentence)


def note(sentence: str) -> None:
    """Print a line to stderr, on the command line only."""
    if _stderr.get():
        print(sentence, file=sys.stderr, flush=True)


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate with a progress bar or, when a command's stderr is a log, a line now and then."""
    from tqdm.auto import tqdm

    if not (stderr := _stderr.get()) or sys.stderr.isatty():
        yield from tqdm(steps, description, total, leave=False, delay=1, disable=None)
        return
    total, loop = len(steps) if isinstance(steps, Sized) else total, object()
    try:
        for number, step in enumerate(steps, 1):
            place = f", step {number:,}" + (f" of {total:,}" if total else "")
            stderr.stages[loop] = description if total == 1 else description + place
            stderr.log_if_due()
            yield step
    finally:
        stderr.stages.pop(loop, None)
