"""The count, the budget and the store of requests that all of a command's chat models share."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from promptkit import files
from promptkit.context import setting
from promptkit.errors import OutOfCalls
from promptkit.feedback import note
from promptkit.models.options import CONCURRENCY, Model
from promptkit.models.store import ReplyStore
from promptkit.runs.identity import digest

_COUNTS = ("made", "cached", "tokens_in", "tokens_out")
_MAX_AGE_SECONDS = 7 * 24 * 3600
"""How long the replies of an unfinished `predict` wait for it to be resumed."""
# Not a field of `Calls`, which is pickled with a classifier.
_counting = threading.Lock()


@dataclass
class Calls:
    cap: int | None = None
    counts: dict[str, int] = field(default_factory=dict)
    """A result's `details["calls"]`. Empty until a served model is opened."""
    reserved: int = 0
    """How many calls under the cap are kept back for later work."""
    store: ReplyStore | None = None
    screening: bool = False
    """Whether candidate prompts are being tried, of which some may not get a label back."""
    long_replies: bool = False
    """Whether a reply has been cut off before its answer, so that all now get more tokens."""

    @property
    def left(self) -> int | None:
        """How many more calls may be made now, or None if there is no cap."""
        return None if self.cap is None else self.cap - self.reserved - self.counts["made"]

    def add(self, **amounts: int) -> None:
        """Count, unless that would take the calls `made` past the cap."""
        with _counting:
            if self.left is not None and amounts.get("made", 0) > max(self.left, 0):
                advice = " Run it again with a higher cap: it pays for nothing twice."
                raise OutOfCalls(
                    f"The {self.cap:,} calls that --max-calls allows are used up."
                    + advice * bool(self.store)
                )
            for name, amount in amounts.items():
                self.counts[name] += amount


_current: ContextVar[Calls | None] = ContextVar("calls", default=None)


def counting() -> AbstractContextManager[Calls]:
    """The count of the running command, which starts here if there is none."""
    return setting(_current, _current.get() or Calls())


def apart() -> AbstractContextManager[Calls]:
    """Within, calls are not the command's: they are not counted, capped or stored."""
    return setting(_current, Calls())


def join(cap: int | None) -> Calls:
    """The command's count, with the lowest cap so far. Outside a command, a new one."""
    calls = _current.get() or Calls()
    calls.counts = calls.counts or dict.fromkeys(_COUNTS, 0)
    calls.cap = min((limit for limit in (calls.cap, cap) if limit is not None), default=None)
    return calls


def left() -> int | None:
    """How many more calls the running command may make, or None if it has no cap."""
    return (_current.get() or Calls()).left


@contextmanager
def reserving(count: int) -> Iterator[None]:
    """Within, `count` more of the calls under the cap are kept back for later work."""
    with counting() as calls:
        calls.reserved += count
        try:
            yield
        finally:
            calls.reserved -= count


@contextmanager
def screening() -> Iterator[None]:
    """Within, a reply that names no label counts against its prompt, and is not asked again."""
    with counting() as calls:
        before, calls.screening = calls.screening, True
        try:
            yield
        finally:
            calls.screening = before


@contextmanager
def stored_in(path: Path) -> Iterator[None]:
    """Within, replies are kept in the file at `path`, and taken from it."""
    with counting() as calls, closing(ReplyStore(path)) as calls.store:
        try:
            yield
        finally:
            calls.store = None


@contextmanager
def stored_until_done(*work: str | Path | None) -> Iterator[None]:
    """Keep replies until a command with no run folder finishes. `work` identifies the command."""
    folder = files.cache_folder() / "unfinished"
    for abandoned in folder.glob("*.sqlite"):
        if time.time() - abandoned.stat().st_mtime > _MAX_AGE_SECONDS:
            abandoned.unlink(missing_ok=True)
    with stored_in(path := folder / f"{digest(work)[:16]}.sqlite"):
        yield
    path.unlink(missing_ok=True)


def repeat_allowance(server: Model) -> int:
    """The most requests that are sent twice: those under way when a reply is first cut off."""
    return server.concurrency or CONCURRENCY


def announce(requests: int, server: Model) -> None:
    most, cap = requests + repeat_allowance(server), server.max_calls
    capped = f", and --max-calls stops it at {cap:,}" if cap is not None and cap < most else ""
    note(f"This run needs at most {most:,} calls{capped}.")
