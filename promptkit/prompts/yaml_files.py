"""Reading and checking the YAML that users write."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from promptkit.errors import InputError, require_choice

MAX_BYTES = 5_000_000


def read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a YAML file.")
    # After a no-break space, as pasted from a web page, a key would pass for plain text.
    content = path.read_bytes().replace(":\xa0".encode(), b": ")
    try:
        # BaseLoader keeps every scalar a string: the labels yes, no and 01 stay as typed.
        return yaml.load(content, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. "
            "Save it as UTF-8, and put each template in quotes."
        ) from error


def dump_yaml(content: Any) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)


def mapping(content: Any, what: str, keys: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"{what} must be a mapping of `key: value` lines.")
    if keys is not None:
        for key in content:
            require_choice(f"key in {what}:", key, keys)
    return content


def strings(content: Any, what: str) -> tuple[str, ...]:
    items = [content] if isinstance(content, str) else content
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise InputError(f"{what} must be text or a list of texts. Quote text that has braces.")
    return tuple(items)


def string(content: Any, what: str) -> str:
    if not isinstance(content, str):
        raise InputError(f"{what} must be one text. Quote text that has braces.")
    return content
