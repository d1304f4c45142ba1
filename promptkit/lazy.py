"""Collections that may be too long to keep in memory."""

import json
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Replay(Generic[T]):
    """Items that are made again for each pass over them."""

    make: Callable[[], Iterable[T]]

    def __iter__(self) -> Iterator[T]:
        return iter(self.make())


class Spool(Sequence[Any]):
    """A list of JSON values in a temporary file."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = array("q")
        for item in items:
            self._starts.append(self._file.tell())
            self._file.write(json.dumps(item, default=str).encode() + b"\n")

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        self._file.seek(self._starts[index])
        return json.loads(self._file.readline())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is an ordinary list."""
        return list, (self[:],)


def in_blocks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block
