"""Lists of words and phrases, one to a line."""

import re
from collections.abc import Sequence
from pathlib import Path

from promptkit.errors import InputError
from promptkit.texts import read_text


def read_words(path: Path) -> list[str]:
    """A file's distinct entries, in order."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    lines = (" ".join(line.split()) for line in read_text(path).splitlines())
    if entries := list(dict.fromkeys(filter(None, lines))):
        return entries
    raise InputError(f"{path} lists no word.")


def whole_word_pattern(words: Sequence[str]) -> re.Pattern[str]:
    """Matches any entry as whole words, in any case. An emoji needs no space beside it."""

    def pattern(entry: str) -> str:
        # The CJK scripts, from U+2E80 on, put no spaces between words.
        spaced = [end.isalnum() and ord(end) < 0x2E80 for end in (entry[0], entry[-1])]
        body = r"\s+".join(map(re.escape, entry.split()))
        return r"(?<!\w)" * spaced[0] + body + r"(?!\w)" * spaced[1]

    return re.compile("|".join(map(pattern, words)), re.IGNORECASE)
