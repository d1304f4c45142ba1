"""Joining the other processes that `accelerate launch` or `torchrun` started."""

import os
import platform
from datetime import timedelta

import psutil

from promptkit.process_group import SOLO, ProcessGroup
from promptkit.runs.record import Hardware

# A process with no work left waits for the others' trials, however long those take.
_WAIT_LIMIT = timedelta(days=7)


def join() -> ProcessGroup:
    if int(os.environ.get("WORLD_SIZE", 1)) < 2:
        return SOLO

    import torch
    from accelerate import PartialState
    from accelerate.utils import gather_object, parse_flag_from_env

    # Left to itself on a CPU, accelerate makes unconnected copies that all think they are first.
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    state = PartialState(cpu=on_cpu, timeout=_WAIT_LIMIT)
    return ProcessGroup(
        state.process_index, state.num_processes, lambda share: gather_object([share])
    )


def is_first() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) < 2 or int(os.environ.get("RANK", 0)) == 0


def hardware(local: bool = True) -> Hardware:
    """What a run works on. Without a `local` model it uses no GPU, and torch is not loaded."""
    if not local:
        limit = os.environ.get("OMP_NUM_THREADS", "")  # This is how torch counts its threads.
        threads = int(limit) if limit.isdecimal() else psutil.cpu_count(logical=False)
        return {"cpu": platform.machine(), "threads": threads or 1, "gpu": None}

    import torch

    from promptkit.models.devices import device

    gpu = torch.cuda.get_device_name(device()) if device().type == "cuda" else None
    return {"cpu": platform.machine(), "threads": torch.get_num_threads(), "gpu": gpu}
