"""Run folders as a release wrote them. `python -m tests.stored NAME` writes a new archive.

An archive is never rewritten once it is released.
"""

import tarfile
from pathlib import Path

HERE = Path(__file__).parent
ARCHIVES = sorted(HERE.glob("*.tar.xz"))
TEXTS = ["A fine film.", "The soup was cold."]


def unpack(archive, folder):
    with tarfile.open(archive) as content:
        content.extractall(folder, filter="data")
