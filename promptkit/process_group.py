"""The processes that run one command together. Usually that is this one alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from promptkit.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """Every process must make the same calls in the same order, since each waits for the rest."""

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]
    """Takes this process's value, and gives every process's, in order of rank."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def lead(self, work: Callable[[], T]) -> T:
        """`work` on the first process alone, and its result on all."""
        return self._apart(work if self.leads else lambda: None)[0]

    def share(self, items: Sequence[T], work: Callable[[Sequence[T]], list[Any]]) -> list[Any]:
        """Deal the items out. `work` gets one process's hand, and gives a result for each."""
        hands = self._apart(lambda: work(items[self.rank :: self.size]))
        return [hands[n % self.size][n // self.size] for n in range(len(items))]

    def _apart(self, work: Callable[[], Any]) -> list[Any]:
        """Each process's result. A mistake in one ends them all, so that none is left waiting."""
        own, failure = None, None
        try:
            with working_as(SOLO):
                own = work()
        except (InputError, OSError) as error:
            failure = error
        results, failures = map(list, zip(*self.gather((own, failure)), strict=True))
        if first := failure or next(filter(None, failures), None):
            raise first
        results[self.rank] = own  # The object itself, where the others have a copy.
        return results


SOLO = ProcessGroup()
_current: ContextVar[ProcessGroup] = ContextVar("process_group", default=SOLO)


def current() -> ProcessGroup:
    """Inside one process's share of the work, that process is alone."""
    return _current.get()


@contextmanager
def working_as(group: ProcessGroup) -> Iterator[None]:
    token = _current.set(group)
    try:
        yield
    finally:
        _current.reset(token)
