"""One JSON line for each finished run, so that an experiment resumes where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def once(path: Path, key: dict[str, Any], run: Callable[[], dict[str, Any]]) -> None:
    if any(key.items() <= row.items() for row in read(path)):
        return
    line = json.dumps({**key, **run()})
    print(line, flush=True)
    with path.open("a") as file:
        file.write(line + "\n")
