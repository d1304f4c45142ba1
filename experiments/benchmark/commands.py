"""The two headline commands from start to exit, beside the released commit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments import sheets
from experiments.benchmark import subjects
from experiments.benchmark.timing import OURS, Timing, line, peak_mb

ROOT, RELEASED = Path(__file__).parents[2], "17ebbcb"


def _timed(source: Path, words: list[str]) -> Timing:
    """In a new folder with an empty cache of states. The models are already downloaded."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as printed:
        settings = os.environ | {"PYTHONPATH": str(source), "PROMPTKIT_CACHE": folder}
        command, start = [sys.executable, "-m", "promptkit", *words, "--json"], time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=printed)
        # The rusage of a child would count the memory that it was forked with.
        while process.poll() is None:
            with suppress(OSError, IndexError):  # It may have just ended.
                peak = peak_mb(process.pid)
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        printed.seek(0)
        return Timing(seconds, peak, json.load(printed)["metrics"]["accuracy"])


def beside_release(command: str) -> Iterator[dict[str, Any]]:
    words = [command, "--task", "sst2", "--data", str(sheets.DATA.resolve() / "sst2"), "--k", "16"]
    baseline, ours = f"commit {RELEASED}", [*words, "--dtype", subjects.dtype()]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        Path(folder, "templates").rename(Path(folder, "promptkit", "templates"))
        timings = {OURS: _timed(ROOT, ours), baseline: _timed(Path(folder), words)}
    accuracies = [round(timings[side].answer, 4) for side in (OURS, baseline)]
    target, shortfall = subjects.aim(2.5, 1.3), accuracies[1] - accuracies[0]
    found = line(timings, f"{command} --k 16 on SST-2", baseline, target, shortfall, 0.01)
    yield {**found, "accuracies": accuracies}
