"""Collections that may be too long to keep in memory."""

import json
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar, overload

T = TypeVar("T")


@dataclass(frozen=True)
class Replay(Generic[T]):
    """An iterable that calls `make` afresh for each pass over it."""

    make: Callable[[], Iterable[T]]

    def __iter__(self) -> Iterator[T]:
        return iter(self.make())


class Spool(Sequence[T]):
    """A list of JSON values in a temporary file."""

    def __init__(self, values: Iterable[T]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q")
        for value in values:
            self._offsets.append(self._file.tell())
            self._file.write(json.dumps(value, default=str).encode() + b"\n")

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        self._file.seek(self._offsets[index])
        return json.loads(self._file.readline())

    def __reduce__(self) -> tuple[type[list[T]], tuple[list[T]]]:
        """Copying or pickling gives an ordinary list."""
        return list, (self[:],)


def in_blocks(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while block := list(islice(remaining, size)):
        yield block
