"""Reading and checking the YAML that users write."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from promptkit.errors import InputError, require_choice
from promptkit.json_types import JsonObject, JsonValue
from promptkit.texts import read_text

MAX_BYTES = 5_000_000
MAX_DEPTH = 50


class _Loader(yaml.BaseLoader):
    """BaseLoader keeps every scalar a string: the labels yes, no and 01 stay as typed."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise RecursionError
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def read_yaml(path: Path) -> JsonValue:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a YAML file.")
    # No-break spaces, as pasted from a web page, would hide a key or tokenize as noise.
    content = read_text(path).replace("\xa0", " ")
    try:
        return yaml.load(content, Loader=_Loader)
    except RecursionError as error:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep, the limit.") from error
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. "
            "Put each template in quotes."
        ) from error


def dump_yaml(content: JsonValue) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)


def mapping(content: JsonValue, what: str, keys: Iterable[str] | None = None) -> JsonObject:
    if not isinstance(content, dict):
        raise InputError(f"{what} must be a mapping of `key: value` lines.")
    if keys is not None:
        for key in content:
            require_choice(f"key in {what}:", key, keys)
    return content


def strings(content: object, what: str) -> tuple[str, ...]:
    texts = [content] if isinstance(content, str) else content
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{what} must be text or a list of texts. Quote text that has braces.")
    return tuple(texts)


def string(content: JsonValue, what: str) -> str:
    if not isinstance(content, str):
        raise InputError(f"{what} must be one text. Quote text that has braces.")
    return content
