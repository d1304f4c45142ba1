"""Check every command's answers on a GPU against the CPU's, and time the main kinds of work.

The models have their published sizes and random weights, so nothing is downloaded.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from experiments.gpu import answers, pretend, subjects
from experiments.gpu.races import Races
from experiments.printing import as_table

ROOT = Path(__file__).parents[2]
TOLERANCE, LOWERED_TOLERANCE = 2e-3, 5e-2


def compared(device: str) -> list[dict[str, Any]]:
    """The two devices run at once, each in a process of its own."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1"}
    settings["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) * 3 // 4))
    command = [sys.executable, "-m", answers.__name__]
    workers = [subprocess.Popen([*command, d], env=os.environ | settings) for d in ("cpu", device)]
    if {worker.wait() for worker in workers} != {0}:
        sys.exit("A worker failed.")
    on_cpu, found = (json.loads(Path(f"{d}.json").read_text()) for d in ("cpu", device))
    return [_line(name, own, on_cpu[own["command"]]) for name, own in found.items()]


def _line(name: str, own: dict[str, Any], expected: dict[str, Any]) -> dict[str, Any]:
    line = {"command": name, "seconds": own.get("seconds"), "cpu_seconds": expected.get("seconds")}
    if "error" in own or "error" in expected or len(own["answer"]) != len(expected["answer"]):
        return {**line, "difference": None, "agrees": False}
    difference = float(np.abs(np.subtract(own["answer"], expected["answer"])).max())
    agrees = difference <= (TOLERANCE if name in subjects.COMMANDS else LOWERED_TOLERANCE)
    return {**line, "difference": float(f"{difference:.2g}"), "agrees": agrees}


@click.command(help=__doc__)
@click.option("--pretend", "pretending", is_flag=True, help="Use tiny models on a pretend device.")
@click.option("--record", type=Path, help="Write the results to this JSON file.")
def main(pretending: bool, record: Path | None) -> None:
    if not pretending and not torch.cuda.is_available():
        raise click.UsageError("There is no CUDA device here. Try --pretend.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        subjects.write(published=not pretending)
        checks = compared("pretend" if pretending else "gpu")
        print(as_table(checks), end="\n\n", flush=True)
        if pretending:
            pretend.install()
        races = list((Races(16, 2, 3, 2, 1, 4, 4) if pretending else Races()).all())
    print(as_table([{**dict.fromkeys(races[0]), **line} for line in races]))
    if record:
        found = {
            "device": "pretend" if pretending else torch.cuda.get_device_name(),
            "versions": {name: version(name) for name in ("torch", "transformers", "accelerate")},
            "checks": checks,
            "races": races,
        }
        record.write_text(json.dumps(found, indent=1) + "\n")
    sys.exit(not all(line["agrees"] for line in checks))


if __name__ == "__main__":
    main()
