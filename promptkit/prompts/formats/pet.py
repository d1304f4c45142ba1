"""PET's files of label words, which give each pattern id its own."""

import json
import re
from pathlib import Path

from promptkit.errors import InputError
from promptkit.prompts.labels import FileId
from promptkit.prompts.pvp import PVP, LabelWords, checked_label_words
from promptkit.prompts.template import escape

_NAME = re.compile(r"pet-(\d+)")


def published_id(pvp: PVP) -> int | None:
    named = _NAME.fullmatch(pvp.name or "")
    return int(named[1]) if named else None


def read_verbalizers(path: Path, text: str) -> dict[int, LabelWords] | None:
    """PETAL's JSON or the plain-text kind, by pattern id. None if the text is neither."""
    try:
        if path.suffix.lower() == ".json":
            found = json.loads(text)
        elif text.strip().partition("\n")[0].strip().isdigit():
            found = _plain(text)
        else:
            return None
        return {int(pattern): _label_words(words) for pattern, words in found.items()}
    except (ValueError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, InputError) else "not pattern ids with label words."
        raise InputError(f"{path}: {cause}") from error


def _plain(text: str) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {}
    for first, *words in filter(None, map(str.split, text.splitlines())):
        if first.isdigit() and not words:
            current = found.setdefault(first, {})
        else:
            current[first] = words
    return found


def _label_words(content: dict[str, str | list[str]]) -> LabelWords:
    lists = {label: [own] if isinstance(own, str) else own for label, own in content.items()}
    words = {FileId(k) if k.isdigit() else k: list(map(escape, own)) for k, own in lists.items()}
    checked_label_words(words)
    return words
