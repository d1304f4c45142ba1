"""Runs promptkit commands in a launched process, and records what that process trained."""

import gc
import hashlib
import json
import os
import signal
import sys
from pathlib import Path

from accelerate import PartialState

from promptkit.cli.main import main
from promptkit.training.head import HeadPredictor
from promptkit.training.prompting import PromptPredictor

given, report = json.loads(sys.argv[1]), {"trained": []}
fine_tune, distil = PromptPredictor.fine_tune, HeadPredictor.distil


def counted(*arguments, **options):
    report["trained"][-1] += 1
    if report["trained"][-1] == given["kill_at"]:
        os.kill(os.getpid(), signal.SIGKILL)
    fine_tune(*arguments, **options)


def digested(student, *arguments):
    distil(student, *arguments)
    weights = (weight.detach().numpy().tobytes() for weight in student.model.network.parameters())
    report["student"] = hashlib.sha256(b"".join(weights)).hexdigest()


PromptPredictor.fine_tune, HeadPredictor.distil = counted, digested
for command in given["commands"]:
    report["trained"].append(0)
    gc.freeze()  # As between tests.
    main(command, standalone_mode=False)
state = PartialState()
report["processes"] = state.num_processes
Path(f"rank-{state.process_index}.json").write_text(json.dumps(report))
