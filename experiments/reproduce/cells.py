"""One cell of a published table: the commands that fill it, and the figures to read off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from experiments import sheets


@dataclass(frozen=True)
class Figure:
    path: Sequence[str | int]
    """Into the last command's JSON."""
    published: float | None = None
    scale: float = 100

    def read(self, result: Mapping[str, Any]) -> float:
        return round(self.scale * reduce(lambda part, key: part[key], self.path, result), 2)


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    commands: Sequence[str | Callable[[], dict[str, Any]]]
    """promptkit's arguments. `{previous}` is the run folder of the command before."""
    figures: Mapping[str, Figure]
    seeds: Sequence[int] = (42,)


def local(name: str) -> str:
    return f"--data '{sheets.DATA / name}'"


def task_flags(task: str, paper: bool) -> str:
    """The papers' full sets come from the hub. The local ones are samples."""
    return f"--task {task}" + ("" if paper else f" {local(task)}")
