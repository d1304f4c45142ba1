"""Whole commands in a new process, beside an earlier commit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from experiments import sheets
from experiments.benchmark import subjects
from experiments.benchmark.timing import OURS, Timing, line, peak_mb, race
from promptkit.json_types import JsonObject
from tests import stand_in

ROOT, RELEASED = Path(__file__).parents[2], "17ebbcb"
EAGER_IMPORTS = "4d2dae1"
"""A commit in which a served model still loaded torch."""


@contextmanager
def _checkout(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        Path(folder, "templates").rename(Path(folder, "promptkit", "templates"))
        yield Path(folder)


def _timed(source: Path, arguments: list[str]) -> Timing:
    """Run a command in a new folder with an empty cache. The models are already downloaded."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as stdout:
        env = os.environ | {"PYTHONPATH": str(source), "PROMPTKIT_CACHE": folder}
        command = [sys.executable, "-m", "promptkit", *arguments, "--json"]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=stdout)
        # The rusage of a child would count the memory that it was forked with.
        while process.poll() is None:
            with suppress(OSError, IndexError):  # It may have just ended.
                peak = peak_mb(process.pid)
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        return Timing(seconds, peak, json.load(stdout)["metrics"]["accuracy"])


def beside_release(command: str) -> Iterator[JsonObject]:
    flags = ["--task", "sst2", "--data", str(sheets.DATA.resolve() / "sst2"), "--k", "16"]
    baseline, ours = f"commit {RELEASED}", [command, *flags, "--dtype", subjects.dtype()]
    with _checkout(RELEASED) as release:
        timings = {OURS: _timed(ROOT, ours), baseline: _timed(release, [command, *flags])}
    accuracies = [round(timings[side].answer, 4) for side in (OURS, baseline)]
    target, shortfall = subjects.aim(2.5, 1.3), accuracies[1] - accuracies[0]
    result = line(timings, f"{command} --k 16 on SST-2", baseline, target, shortfall, 0.01)
    yield {**result, "accuracies": accuracies}


def _until_first_request(source: Path) -> Timing:
    arrivals: list[float] = []
    with stand_in.serving() as server:
        server.fault = lambda body: arrivals.append(time.perf_counter())
        start = time.perf_counter()
        whole = _timed(source, ["zero-shot", "--model", "stand-in", "--endpoint", server.url])
    return replace(whole, seconds=arrivals[0] - start)


def first_request(rounds: int = 5) -> Iterator[JsonObject]:
    """From a process's start to its first request to a served model. The median of `rounds`."""
    baseline = f"commit {EAGER_IMPORTS}"
    with _checkout(EAGER_IMPORTS) as earlier:
        timings = race({OURS: ROOT, baseline: earlier}, rounds, _until_first_request)
    difference = abs(timings[OURS].answer - timings[baseline].answer)
    yield line(timings, "served zero-shot, from start to first request", baseline, 5, difference)
