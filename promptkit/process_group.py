"""The processes that run one command together. Usually that is this one alone."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from promptkit.context import setting
from promptkit.errors import InputError

T = TypeVar("T")
Output = TypeVar("Output")


@dataclass(frozen=True)
class ProcessGroup:
    """One process's link to the others. All must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]
    """Takes this process's value, and gives every process's, in order of rank."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def lead(self, work: Callable[[], T]) -> T:
        """Run `work` on the first process alone, and return its result on every process."""
        return self._run_and_gather(lambda: [work()] if self.leads else [])[0][0]

    def share(self, jobs: Sequence[T], work: Callable[[Sequence[T]], list[Output]]) -> list[Output]:
        """Every job's result. `work` gets one process's shard, and returns a result for each."""
        shards = self._run_and_gather(lambda: work(jobs[self.rank :: self.size]))
        return [shards[n % self.size][n // self.size] for n in range(len(jobs))]

    def _run_and_gather(self, work: Callable[[], list[T]]) -> list[list[T]]:
        """Each process's results. An error in one is raised in all, so none is left waiting."""
        local_results, failure = [], None
        try:
            with working_as(SOLO):
                local_results = work()
        except (InputError, OSError) as error:
            failure = error
        results, failures = map(list, zip(*self.gather((local_results, failure)), strict=True))
        if first_failure := failure or next(filter(None, failures), None):
            raise first_failure
        results[self.rank] = local_results  # The objects themselves, not gathered copies.
        return results


SOLO = ProcessGroup()
_current: ContextVar[ProcessGroup] = ContextVar("process_group", default=SOLO)


def current() -> ProcessGroup:
    """The group that runs this code. Within the `work` of `lead` or `share`, that is `SOLO`."""
    return _current.get()


def working_as(group: ProcessGroup) -> AbstractContextManager[ProcessGroup]:
    return setting(_current, group)
