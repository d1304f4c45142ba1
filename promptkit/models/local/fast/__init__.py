"""Shortcuts that give the plain path's answers with less work."""

import os


def enabled() -> bool:
    """PROMPTKIT_FAST_PATHS=0 turns them all off, as for a transformers that they do not suit."""
    return os.environ.get("PROMPTKIT_FAST_PATHS", "1").lower() not in ("0", "off", "false", "no")
