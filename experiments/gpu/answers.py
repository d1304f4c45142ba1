"""Run every command on one device, and write each one's numbers and seconds to DEVICE.json.

python -m experiments.gpu.answers cpu|gpu|pretend, in the folder that `subjects.write` filled.
"""

import gc
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from click.testing import CliRunner

import promptkit
from experiments.gpu import pretend, subjects
from promptkit.cli.main import main

TEXTS = ["A fine film.", "The soup was cold.", "Not worth the money, and far too long."]


def numbers(value: Any) -> Iterator[float]:
    if isinstance(value, int | float):
        yield float(value)
    elif isinstance(value, dict | list):
        for own in value.values() if isinstance(value, dict) else value:
            yield from numbers(own)


def run(command: str, out: Path) -> dict[str, Any]:
    """A saved classifier's probabilities for a few texts, or else the result's own figures."""
    words, start = command.replace("RUNS", str(out.parent)).split(), time.perf_counter()
    ended = CliRunner().invoke(main, [*words, "--out", str(out), "--json"], catch_exceptions=False)
    if ended.exit_code:
        raise RuntimeError(ended.stderr)
    seconds, manifest = time.perf_counter() - start, out / "model" / "promptkit.json"
    if manifest.exists() and "task" in json.loads(manifest.read_text()):
        classifier = promptkit.load(out)
        classifier.force = True  # A probe of a random model finds nothing. Others ignore this.
        answer = classifier.predict_proba(TEXTS)[:, 0].tolist()
    else:
        answer = [float(np.arcsinh(own)) for own in numbers(json.loads(ended.stdout))]
    return {"seconds": round(seconds, 1), "answer": answer}


def run_all(device: str) -> dict[str, Any]:
    found = {}
    for name, command in subjects.COMMANDS.items():
        for flags in ("", *subjects.LOWERED.get(name, ())) if device == "gpu" else ("",):
            key = f"{name} {flags}".strip()
            gc.collect()
            gc.freeze()  # Later collections skip all that has been imported.
            try:
                own = run(f"{command} {flags}", Path(device, key.replace(" ", "_")))
            except Exception:  # One command's failure should not hide the others'.
                own = {"error": traceback.format_exc()}
            found[key] = {"command": name, **own}
            print(device, key, own.get("error") or own["seconds"], file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    device = sys.argv[1]
    os.environ["PROMPTKIT_CACHE"] = f"{device}/cache"
    if device == "cpu":
        os.environ["ACCELERATE_USE_CPU"] = "true"
    if device == "pretend":
        pretend.install()
    Path(f"{device}.json").write_text(json.dumps(run_all(device)))
