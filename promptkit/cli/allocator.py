"""Keeping freed memory for the next batch.

glibc hands large freed blocks back to the system, so each batch's activations, logits and gradients
are paged in anew. That is a sixth of a training step on a CPU.
"""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory() -> None:
    """Raise glibc's thresholds for the whole process, unless the user has tuned the allocator."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        set_option = ctypes.CDLL(None).mallopt
        set_option(_TRIM_THRESHOLD, 1 << 30)
        set_option(_MMAP_THRESHOLD, 1 << 25)
        set_option(_MMAP_THRESHOLD, 1 << 28)  # Older versions refuse this, and keep the first.
