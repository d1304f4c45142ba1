"""Timing several ways of doing the same work, in turns. Linux only, for the memory figures."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np

from promptkit.json_types import JsonObject

OURS = "promptkit"
Side = TypeVar("Side")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    """Above what the process held at the start, weights included."""
    answer: Any


def timed(work: Callable[[], Any]) -> Timing:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before, start = peak_mb(), time.perf_counter()
    answer = work()
    return Timing(time.perf_counter() - start, peak_mb() - before, answer)


def peak_mb(process: int | str = "self") -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def race(
    sides: Mapping[str, Side], rounds: int = 3, measure: Callable[[Side], Timing] = timed
) -> dict[str, Timing]:
    """Each side's median time, with its last memory and answer."""
    runs = [{name: measure(side) for name, side in sides.items()} for _ in range(rounds)]
    return {
        name: Timing(median(run[name].seconds for run in runs), last.peak_mb, last.answer)
        for name, last in runs[-1].items()
    }


def best_batch_size(work: Callable[[int], np.ndarray], sizes: Iterable[int]) -> int:
    work(1)  # The first call pays for lazy imports.
    return min(sizes, key=lambda size: timed(lambda: work(size)).seconds)


def line(
    timings: Mapping[str, Timing],
    work: str,
    baseline: str,
    target: float,
    difference: float | None = None,
    tolerance: float = 1e-3,
    scale: float = 1,
) -> JsonObject:
    """One line of results. `difference` is between the two answers, if the baseline gives one.

    If the baseline did only part of the work, its time is multiplied by `scale`.
    """
    ours, theirs = timings[OURS], timings[baseline]
    return {
        "work": work,
        "baseline": baseline,
        "seconds": round(ours.seconds, 2),
        "baseline_seconds": round(theirs.seconds * scale, 2),
        "ratio": round(theirs.seconds * scale / ours.seconds, 2),
        "target": target,
        "extrapolated": scale != 1,
        "peak_mb": round(ours.peak_mb),
        "baseline_peak_mb": round(theirs.peak_mb),
        "difference": None if difference is None else float(f"{difference:.2g}"),
        "agrees": None if difference is None else bool(difference <= tolerance),
    }
