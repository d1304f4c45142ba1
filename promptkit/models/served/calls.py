"""The one count and one budget of requests that all of a command's served models share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from promptkit.errors import OutOfCalls
from promptkit.feedback import note

_COUNTS = ("made", "cached", "tokens_in", "tokens_out")
# Not a field of `Calls`, which is pickled with a classifier.
_counting = threading.Lock()


@dataclass
class Calls:
    cap: int | None = None
    counts: dict[str, int] = field(default_factory=dict)
    """A result's `details["calls"]`. Empty until a served model is opened."""

    def add(self, **amounts: int) -> None:
        """Count, unless that would take the calls `made` past the cap."""
        with _counting:
            if self.cap is not None and self.counts["made"] + amounts.get("made", 0) > self.cap:
                raise OutOfCalls(
                    f"The {self.cap:,} calls that --max-calls allows are used up. Every answer is "
                    "cached, so a rerun with a higher cap pays for nothing twice."
                )
            for name, amount in amounts.items():
                self.counts[name] += amount


_current: ContextVar[Calls | None] = ContextVar("calls", default=None)


@contextmanager
def counting() -> Iterator[Calls]:
    """The count of the running command, which starts here if there is none."""
    token = _current.set(calls := _current.get() or Calls())
    try:
        yield calls
    finally:
        _current.reset(token)


def join(cap: int | None) -> Calls:
    """The command's count, with the lowest cap so far. Outside a command, a new one."""
    calls = _current.get() or Calls()
    calls.counts = calls.counts or dict.fromkeys(_COUNTS, 0)
    calls.cap = min((own for own in (calls.cap, cap) if own is not None), default=None)
    return calls


def announce(most: int, cap: int | None) -> None:
    capped = f", and --max-calls stops it at {cap:,}" if cap is not None and cap < most else ""
    note(f"This run needs at most {most:,} calls{capped}.")
