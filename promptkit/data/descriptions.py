"""Reading the user's descriptions: one sentence on what each label means."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from promptkit.data.files.formats import Cell
from promptkit.data.files.header import LABEL_NAMES
from promptkit.data.files.tables import Layout, read_table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.labels import label_key, label_name, label_text
from promptkit.prompts.yaml_files import read_yaml
from promptkit.texts import parse_json, read_text

DescriptionsLike = str | Path | Mapping[str, str] | Mapping[int, str] | None

_SENTENCE_NAMES = ("description", "meaning", "definition")


def read_descriptions(source: DescriptionsLike) -> dict[str, str]:
    """Each label's sentence, which is empty for a label that is only named."""
    if not isinstance(source, str | Path):
        return _checked((source or {}).items(), "descriptions")
    path, content = Path(source), None
    if path.suffix.lower() in (".yaml", ".yml"):
        content = read_yaml(path)
        if not isinstance(content, dict):
            raise InputError(f"{path} must be lines of `label: what it means`.")
    elif path.suffix.lower() == ".json":
        content = parse_json(path, read_text(path))
    return _checked(content.items() if isinstance(content, dict) else _from_table(path), str(path))


def _from_table(path: Path) -> list[tuple[str, Cell]]:
    table = read_table(path, Layout(_SENTENCE_NAMES))
    label, sentence = (
        next((column for column in table.columns if folded(column) in names), None)
        for names in ((*LABEL_NAMES, "name"), _SENTENCE_NAMES)
    )
    others = [column for column in table.columns if column not in (label, sentence)]
    if len(table.columns) == 2 and (label or sentence or not table.has_header):
        label, sentence = label or others[0], sentence or others[-1]
    if not (label and sentence):
        raise InputError(
            f"{path} needs the columns label and description; it has {listed(table.columns)}."
        )
    return [(label_text(row[label]), row[sentence]) for row in table.rows]


def _checked(entries: Iterable[tuple[Cell, Cell]], source: str) -> dict[str, str]:
    sentences, keys = {}, set()
    for label, sentence in entries:
        if not (name := label_name(cell_text(label))) or isinstance(sentence, dict | list):
            raise InputError(f"{source}: each entry must be a label with one sentence.")
        if label_key(name) in keys:
            raise InputError(f"{source} describes '{name}' twice. Keep one entry for it.")
        sentences[name] = cell_text(sentence)
        keys.add(label_key(name))
    return sentences
