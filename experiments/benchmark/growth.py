"""Time and memory at ten times the size. A tiny model leaves our overheads in plain view."""

import contextlib
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from experiments.benchmark.timing import OURS, peak_mb, race, timed
from promptkit.cli.main import main
from promptkit.json_types import JsonObject
from promptkit.prompts.yaml_files import dump_yaml
from tests import tiny

SIZES = {"predict": 10_000, "audit corpus": 10_000, "candidates": 20, "classes": 10, "pairs": 60}


def sheet(rows: int, classes: int = 2) -> str:
    texts, name = tiny.corpus()[:140], f"rows-{rows}-{classes}.csv"
    with open(name, "w", newline="") as file:
        lines = ([f"{texts[n % len(texts)]} {n}", f"kind {n % classes}"] for n in range(rows))
        csv.writer(file).writerows([["text", "label"], *lines])
    return name


def command(name: str, size: int) -> str:
    if name == "predict":
        return f"predict saved --data {sheet(size)} --output out.csv --json"
    if name == "audit corpus":
        return f"audit corpus --data {sheet(size)} --scorer saved --scorer-label kind_1"
    if name == "candidates":
        pvps = [{"template": f"{{text}} It was {n} {{mask}}."} for n in range(size)]
        Path("pvps.yaml").write_text(dump_yaml({"pvps": pvps}))
        return f"select --data {sheet(128)} --pvps pvps.yaml --model model"
    if name == "classes":
        return f"fit --data {sheet(4 * size, size)} --model model --embedder model --effort quick"
    return f"ccs --data {sheet(1000)} --k 8 --pairs {size} --model model --cache cache-{size}"


def run(arguments: str) -> None:
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        main(arguments.split(), standalone_mode=False)


def measure(folder: str, arguments: str) -> tuple[float, float]:
    os.chdir(folder)
    run(f"zero-shot --data {sheet(8)} --model model --out saved")  # Also pays for the imports.
    return timed(lambda: run(arguments)).seconds, peak_mb()


def growth() -> Iterator[JsonObject]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        tiny.build("roberta", "model")
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            for name, size in SIZES.items():
                sizes = [size, 10 * size]
                runs = [fresh.submit(measure, folder, command(name, n)).result() for n in sizes]
                seconds, memory = ([round(x, 1) for x in axis] for axis in zip(*runs, strict=True))
                yield {"work": name, "sizes": sizes, "seconds": seconds, "peak_mb": memory}

    show_help = partial(subprocess.check_output, [sys.executable, "-m", "promptkit", "--help"])
    seconds = race({OURS: show_help}, 5)[OURS].seconds
    yield {"work": "--help", "sizes": [], "seconds": [round(seconds, 2)], "peak_mb": []}
