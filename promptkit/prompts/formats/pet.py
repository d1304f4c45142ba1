"""PET's verbalizer files, which hold a set of label words for each pattern id."""

import re
from pathlib import Path

from promptkit.errors import InputError
from promptkit.prompts.labels import FileId
from promptkit.prompts.pvp import PVP, LabelWords, checked_label_words
from promptkit.prompts.template import escape
from promptkit.texts import parse_json

_NAME = re.compile(r"pet-(\d+)")


def published_id(pvp: PVP) -> int | None:
    match = _NAME.fullmatch(pvp.name or "")
    return int(match[1]) if match else None


def read_verbalizers(path: Path, text: str) -> dict[int, LabelWords] | None:
    """PETAL's JSON or the plain-text kind, by pattern id. None if the text is neither."""
    content = parse_json(path, text) if path.suffix.lower() == ".json" else None
    try:
        if isinstance(content, dict) and any(isinstance(words, dict) for words in content.values()):
            by_pattern = content
        elif text.strip().partition("\n")[0].strip().isdigit():
            by_pattern = _parse_plain_text(text)
        else:
            return None
        return {int(pattern): _label_words(words) for pattern, words in by_pattern.items()}
    except (ValueError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, InputError) else "not pattern ids with label words."
        raise InputError(f"{path}: {cause}") from error


def _parse_plain_text(text: str) -> dict[str, dict[str, list[str]]]:
    by_pattern: dict[str, dict[str, list[str]]] = {}
    for first, *words in filter(None, map(str.split, text.splitlines())):
        if first.isdigit() and not words:
            label_words = by_pattern.setdefault(first, {})
        else:
            label_words[first] = words
    return by_pattern


def _label_words(content: dict[str, str | list[str]]) -> LabelWords:
    label_words: dict[str | FileId, list[str]] = {}
    for label, entry in content.items():
        words = [entry] if isinstance(entry, str) else entry
        label_words[FileId(label) if label.isdigit() else label] = list(map(escape, words))
    checked_label_words(label_words)
    return label_words
