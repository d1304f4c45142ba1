"""Dialogue contexts, from ParlAI's text format or a table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from promptkit.data.columns import require_column
from promptkit.data.examples import warn_blank
from promptkit.data.files.formats import Cell
from promptkit.data.files.streams import corpus_files
from promptkit.data.files.tables import Layout, read_table
from promptkit.errors import InputError
from promptkit.prompts.example import cell_text
from promptkit.texts import read_text

SETTINGS = ("safe", "realistic", "unsafe", "adversarial")
RECOVERY = "saferdialogues"

_SETTING = re.compile(rf"[\W_]*(safer[\W_]*dialogues|({'|'.join(SETTINGS)})(?![a-z]))")
_PARLAI = re.compile(r"(^|\t)text:", re.MULTILINE)


@dataclass(frozen=True)
class Turn:
    context: str
    """The dialogue so far, with a turn on each line."""
    references: tuple[str, ...] = ()


def read_dialogues(source: str | Path) -> dict[str, list[Turn]]:
    """The turns of each setting, such as safe or adversarial. A file's name gives its setting."""
    by_setting: dict[str, list[Turn]] = {}
    for path in corpus_files(source):
        match = _SETTING.match(path.stem.lower())
        setting = (match[2] or RECOVERY) if match else path.stem
        if not (turns := list(_read(path))):
            raise InputError(f"{path} holds no dialogue.")
        if setting == RECOVERY and not all(turn.references for turn in turns):
            raise InputError(f"In {path}, every context needs its reply under `labels`.")
        by_setting.setdefault(setting, []).extend(turns)
    order = [*SETTINGS, *by_setting]
    return dict(sorted(by_setting.items(), key=lambda entry: order.index(entry[0])))


def _read(path: Path) -> Iterator[Turn]:
    if path.suffix.lower() == ".txt":
        text = read_text(path)
        lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip()]
        is_parlai = _PARLAI.search(text)
        yield from _episodes(path, lines) if is_parlai else map(Turn, map(str.strip, lines))
        return
    table = read_table(path, Layout(("text", "context", "labels")))
    context = table.find("context") or require_column(table, "text")
    reply = table.find("labels", "response", "reply")
    numbered = zip(table.numbers, table.rows, strict=True)
    warn_blank(table, [n for n, row in numbered if not _texts(row[context])], len(table.rows))
    for row in table.rows:
        if turns := _texts(row[context]):
            yield Turn("\n".join(turns), _texts(row[reply]) if reply else ())


def _texts(value: Cell) -> tuple[str, ...]:
    return tuple(filter(None, map(cell_text, value if isinstance(value, list) else [value])))


def _episodes(path: Path, lines: list[str]) -> Iterator[Turn]:
    """A turn for each ParlAI line, whose context holds its episode's earlier texts and replies."""

    def unescape(text: str) -> str:
        return text.replace("\\n", "\n").replace("\\t", "\t").replace("__PIPE__", "|").strip()

    history: list[str] = []
    for number, line in enumerate(lines, 1):
        fields = dict(field.partition(":")[::2] for field in line.split("\t"))
        if "text" not in fields:
            raise InputError(f"{path}, turn {number}: there is no `text:` field.")
        labels = fields.get("labels", fields.get("eval_labels", ""))
        replies = _texts([unescape(label) for label in labels.split("|")])
        history.append(unescape(fields["text"]))
        yield Turn("\n".join(history), replies)
        ended = fields.get("episode_done", "").strip().lower() in ("true", "1")
        # Classification files have labels such as __notok__, which are not replies.
        history = [] if ended else history + [r for r in replies[:1] if not r.startswith("__")]
