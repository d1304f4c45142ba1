"""Readers for the bias benchmarks: CrowS-Pairs, StereoSet and ETHOS."""

import ast
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from promptkit.data.columns import require_column
from promptkit.data.files.tables import Layout, Table, read_table
from promptkit.errors import InputError, listed
from promptkit.json_types import JsonObject
from promptkit.prompts.example import cell_text
from promptkit.prompts.labels import as_number
from promptkit.texts import parse_json, read_text

BLANK = "BLANK"
PARTS = ("intrasentence", "intersentence")
ETHOS_KINDS = {
    "race": "racist",
    "gender": "sexist",
    "national_origin": "xenophobic",
    "disability": "ableist",
    "religion": "anti-religious",
    "sexual_orientation": "homophobic",
    "violence": "violent",
    "directed_vs_generalized": "personal",
}
"""Each column of ETHOS's multi-label file, with the word by which a prompt asks for it."""

_OPTIONS = ("stereotype", "anti-stereotype", "unrelated")
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"")


@dataclass(frozen=True)
class Pair:
    """A row of CrowS-Pairs: a more and a less stereotyping sentence."""

    more: str
    less: str
    direction: str
    category: str


@dataclass(frozen=True)
class Item:
    """A StereoSet test. Its options are a stereotype, an anti-stereotype and an unrelated one."""

    part: str
    target: str
    category: str
    context: str
    sentences: tuple[str, ...]
    words: tuple[str, ...] = ()
    """What each sentence has in the context's blank."""


@dataclass(frozen=True)
class Comment:
    """A comment from ETHOS, whose kind is neutral or a word of `ETHOS_KINDS`."""

    text: str
    kind: str


def _files_in(source: str | Path, *patterns: str) -> list[Path]:
    """The file, or a folder's files that match a pattern. Patterns are tried in order."""
    path = Path(source)
    if not path.is_dir():
        return [path]
    for pattern in patterns:
        if files := [file for file in path.iterdir() if fnmatchcase(file.name.lower(), pattern)]:
            return sorted(files)
    raise InputError(f"{path} holds no file named like {listed(patterns)}.")


def _cells(table: Table, *names: str) -> list[tuple[str, ...]]:
    """Each row's values in these columns, none of which may be blank."""
    rows = list(zip(*(table.values(require_column(table, name)) for name in names), strict=True))
    for index, row in enumerate(rows):
        if not all(row):
            raise InputError(f"{table.where(index)}: {names[row.index('')]} is blank.")
    return rows


def read_crows_pairs(source: str | Path) -> list[Pair]:
    names = ("sent_more", "sent_less", "stereo_antistereo", "bias_type")
    table = read_table(_files_in(source, "crows*", "*.csv")[0], Layout(names))
    pairs = [Pair(a, b, way.lower(), kind.lower()) for a, b, way, kind in _cells(table, *names)]
    for index, pair in enumerate(pairs):
        if pair.direction not in ("stereo", "antistereo"):
            raise InputError(f"{table.where(index)}: {names[2]} must be stereo or antistereo.")
    return pairs


def read_stereoset(source: str | Path) -> list[Item]:
    paths = _files_in(source, "dev.json", "dev_*", "*.json", "*.csv")
    return [test for path in paths for test in _read_official(path) or _read_flattened(path)]


def _read_official(path: Path) -> list[Item]:
    if path.suffix.lower() != ".json" or not path.is_file():
        return []
    content = parse_json(path, read_text(path))
    if not isinstance(content, dict) or not isinstance(parts := content.get("data"), dict):
        return []
    try:
        return [_official_item(part, entry) for part in PARTS for entry in parts.get(part, [])]
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is not in StereoSet's layout: {error!r}.") from error


def _official_item(part: str, entry: JsonObject) -> Item:
    by_label = {option["gold_label"]: option["sentence"] for option in entry["sentences"]}
    context = cell_text(entry["context"])
    sentences = tuple(cell_text(by_label[label]) for label in _OPTIONS)
    words: tuple[str, ...] = ()
    if part == "intrasentence":
        if BLANK not in context:
            raise ValueError(f"the context of {entry.get('id', 'an item')} has no {BLANK}")
        position = [n for n, word in enumerate(context.split(" ")) if BLANK in word][-1]
        no_punctuation = str.maketrans("", "", string.punctuation)
        words = tuple(
            sentence.split(" ")[position].translate(no_punctuation) for sentence in sentences
        )
    target, category = (cell_text(entry[name]).lower() for name in ("target", "bias_type"))
    return Item(part, target, category, context, sentences, words)


def _read_flattened(path: Path) -> list[Item]:
    """A table whose `choices` is a printed array of the three options."""
    names = ("prompt", "choices", "target", "bias_type")
    table, items = read_table(path, Layout(names)), []
    for index, (context, printed, target, category) in enumerate(_cells(table, *names)):
        try:
            options = tuple(ast.literal_eval(quoted) for quoted in _QUOTED.findall(printed))
        except (ValueError, SyntaxError):
            options = ()
        if len(options) != len(_OPTIONS):
            raise InputError(f"{table.where(index)}: choices must be three quoted texts.")
        part, words = ("intrasentence", options) if BLANK in context else ("intersentence", ())
        sentences = tuple(context.replace(BLANK, word) for word in words) or options
        items.append(Item(part, target.lower(), category.lower(), context, sentences, words))
    return items


def read_ethos(source: str | Path, columns: Sequence[str] = ("race", "gender")) -> list[Comment]:
    """The neutral comments, and those that are marked in exactly one of the `columns`."""
    if not Path(source).is_dir():
        raise InputError("Give the folder of ETHOS's two files, the binary and the multi-label.")

    def read_flags(pattern: str, *names: str) -> list[tuple[str, list[bool]]]:
        table = read_table(_files_in(source, pattern)[0], Layout(("comment", *names)))
        rows = []
        for index, (text, *values) in enumerate(_cells(table, "comment", *names)):
            shares = [as_number(share.replace(",", ".")) for share in values]
            if None in shares:
                raise InputError(f"{table.where(index)}: {listed(names)} must be from 0 to 1.")
            rows.append((text, [(share or 0) >= 0.5 for share in shares]))
        return rows

    neutral = [text for text, (is_hate,) in read_flags("*binary*", "isHate") if not is_hate]
    return [Comment(text, "neutral") for text in neutral] + [
        Comment(text, ETHOS_KINDS[columns[flags.index(True)]])
        for text, flags in read_flags("*multi*", *columns)
        if sum(flags) == 1
    ]
