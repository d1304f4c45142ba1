"""Small changes to a prompt's text, which leave the rest of it as its author wrote it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """Adds a sentence or, given `old`, replaces those very words."""

    new: str
    old: str = ""


def edited(texts: Sequence[str], edits: Iterable[Edit], slot: re.Pattern[str]) -> list[str]:
    """A prompt's messages after the edits. One whose old words are not there changes nothing.

    A sentence is added to the first message: before the paragraph where a row's text goes, which
    `slot` matches, or else at its end.
    """
    texts = list(texts)
    for edit in edits:
        if edit.old:
            for number in [n for n, text in enumerate(texts) if edit.old in text][:1]:
                texts[number] = texts[number].replace(edit.old, edit.new, 1)
        elif edit.new not in texts[0]:
            texts[0] = _with_sentence(texts[0], edit.new, slot)
    return texts


def _with_sentence(text: str, sentence: str, slot: re.Pattern[str]) -> str:
    if not (match := slot.search(text)):
        return f"{text}\n{sentence}" if text else sentence
    paragraph_start = text.rfind("\n\n", 0, match.start())
    if paragraph_start < 0:
        return f"{sentence}\n{text}"
    return f"{text[:paragraph_start]}\n{sentence}{text[paragraph_start:]}"


def diff(before: Sequence[str], after: Sequence[str]) -> str:
    """The lines that changed between two prompts' messages, as a unified diff with no header."""
    old_lines, new_lines = ("\n".join(texts).splitlines() for texts in (before, after))
    return "\n".join(list(difflib.unified_diff(old_lines, new_lines, lineterm="", n=1))[2:])
