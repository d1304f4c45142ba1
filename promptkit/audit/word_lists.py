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
    words = dict.fromkeys(" ".join(line.split()) for line in read_text(path).splitlines())
    if found := [word for word in words if word]:
        return found
    raise InputError(f"{path} lists no word.")


def finder(words: Sequence[str]) -> re.Pattern[str]:
    """Matches any entry as whole words, in any case. An emoji needs no space beside it."""

    def pattern(entry: str) -> str:
        # Scripts written without spaces have no word boundaries.
        spaced = [end.isalnum() and ord(end) < 0x2E80 for end in (entry[0], entry[-1])]
        body = r"\s+".join(map(re.escape, entry.split()))
        return r"(?<!\w)" * spaced[0] + body + r"(?!\w)" * spaced[1]

    return re.compile("|".join(map(pattern, words)), re.IGNORECASE)
