"""One JSON line for each finished run, so that an experiment resumes where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def once(
    path: Path | None, key: dict[str, Any], run: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """The recorded line for `key`, made now if there is none."""
    for row in read(path) if path else []:
        if key.items() <= row.items():
            return row
    line = json.dumps({**key, **run()})
    print(line, flush=True)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(line + "\n")
    return json.loads(line)
