"""Run each GPU path on the demo task, and compare it with float32 on the CPU.

python -m experiments.gpu_check [MODEL]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

MODEL = sys.argv[1] if sys.argv[1:] else "FacebookAI/roberta-base"
# Half precision and dropout both flip a few of the demo's 60 test rows.
TOLERANCE = 0.1

TRAIN, PET = ["train", "--effort", "quick"], ["pet", "--effort", "quick", "--k", "4"]
CHECKS = [
    (["zero-shot"], []),
    (["zero-shot"], ["--dtype", "bfloat16"]),
    (["zero-shot"], ["--dtype", "float16", "--device-map", "auto"]),
    (TRAIN, []),
    (TRAIN, ["--accumulation", "2", "--gradient-checkpointing"]),
    (TRAIN, ["--lora", "--dtype", "bfloat16"]),
    (["ccs", "--effort", "quick"], []),
    (PET, []),
]


def accuracy(arguments: list[str], gpus: int) -> float:
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", str(gpus)]
    hidden = {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, *(launcher if gpus > 1 else []), "-m", "promptkit", *arguments]
        command += ["--model", MODEL, "--out", str(Path(scratch, "run")), "--json"]
        printed = subprocess.check_output(command, env=os.environ | hidden)
    return json.loads(printed)["metrics"]["accuracy"]


def main() -> int:
    gpus = torch.cuda.device_count()
    if not gpus:
        sys.exit("There is no CUDA device here.")
    runs = [(*check, 1) for check in CHECKS] + ([(PET, [], gpus)] if gpus > 1 else [])
    on_cpu = {key: accuracy(list(key), 0) for key in {tuple(command) for command, _ in CHECKS}}
    failures = 0
    for command, flags, count in runs:
        found, expected = accuracy(command + flags, count), on_cpu[tuple(command)]
        agrees = abs(found - expected) <= TOLERANCE
        failures += not agrees
        verdict = "ok" if agrees else "DIFFERS"
        print(
            f"{verdict:8}{count} GPU {found:.3f}, CPU {expected:.3f}  {' '.join(command + flags)}"
        )
    return failures


if __name__ == "__main__":
    sys.exit(main())
