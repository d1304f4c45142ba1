"""PVPs from what a user names: a flag's text, a YAML file, a run folder or a Python class."""

import importlib.util
import json
import re
import sys
from pathlib import Path
from typing import Any

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.prompts import facts, yaml_files
from promptkit.prompts.chat import PROMPT_FILE
from promptkit.prompts.example import cell_text
from promptkit.prompts.formats import lm_bff, pet, promptsource
from promptkit.prompts.pvp import PVP, LabelWords, SharedWord, checked_label_words
from promptkit.prompts.storage import LABELS_BEHIND, pvps_from_dict
from promptkit.prompts.template import escape
from promptkit.prompts.winners import PVPS_FILE
from promptkit.texts import parse_json, read_text

LINE_SUFFIXES = (".txt", ".jsonl")

_SCORE = re.compile(r"^-?\d\.\d{5} ")
_PYTHON = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w+))?(?::(?P<ids>\d+(?:,\d+)*))?")
# A bar inside braces belongs to a filter.
_BAR = re.compile(r"\|(?![^{}]*\})")


def parse_label_words(text: str) -> dict[str, list[str]]:
    """Read `negative=terrible|bad,positive=great`."""
    words: dict[str, list[str]] = {}
    for entry in filter(str.strip, text.split(",")):
        label, equals, alternatives = (piece.strip() for piece in entry.partition("="))
        if not equals or not label:
            raise InputError(
                f"'{entry.strip()}' in the label words is not LABEL=WORD. "
                "Write them as negative=terrible|bad,positive=great."
            )
        words.setdefault(label, []).extend(_BAR.split(alternatives))
    return checked_label_words(words)


def parse_template(text: str) -> PVP:
    """A template in our syntax, LM-BFF's or LAMA's."""
    if facts.is_template(text):
        return facts.to_pvp(text)
    return PVP(lm_bff.to_template(text) if lm_bff.is_template(text) else text)


def parse_verbalizers(text: str) -> list[LabelWords]:
    """An LM-BFF mapping, a file of label words, or sets of LABEL=WORD with `;` between them."""
    if lm_bff.is_mapping(text):
        return [lm_bff.to_label_words(text)]
    if by_pattern := words_by_pattern(text):
        return list(by_pattern.values())
    if "=" not in text and text.lower().endswith(".json"):
        return [_read_words_by_label(Path(text))]
    if "=" not in text and text.lower().endswith(LINE_SUFFIXES):
        return [words for _, words in read_lines(Path(text)) if words]
    entries = text.split(";")
    return [parse_label_words(entry) for entry in entries if entry.strip() or not text.strip(" ;")]


def words_by_pattern(text: str) -> dict[int, LabelWords] | None:
    """PET's label words, if `text` names a file of them."""
    if "=" in text or not text.lower().endswith((".txt", ".json")):
        return None
    return pet.read_verbalizers(Path(text), read_text(Path(text)))


def _read_words_by_label(path: Path) -> LabelWords:
    """A JSON file such as `{"good": ["great", "fine"], "bad": "awful"}`."""
    label_words = {}
    for label, entry in yaml_files.mapping(parse_json(path, read_text(path)), str(path)).items():
        words = entry if isinstance(entry, list) else [entry]
        label_words[label.strip()] = [escape(cell_text(word)) for word in words]
    return checked_label_words(label_words)


def read_lines(path: Path) -> list[tuple[PVP | None, LabelWords | None]]:
    """A candidate a line, as LM-BFF's searches and LPAQA write them: a template, words or both."""
    candidates = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip():
                is_json = path.suffix.lower() == ".jsonl"
                candidates.append(_candidate(json.loads(line)["template"] if is_json else line))
        except SharedWord:
            # LM-BFF's search lets this through, and one such line should not void the file.
            warn(f"{path}, line {number}, gives one word to two labels and was left out.")
        except (ValueError, KeyError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "no JSON object with a `template`."
            raise InputError(f"{path}, line {number}: {cause}") from error
    if not candidates:
        raise InputError(f"{path} holds no usable line.")
    return candidates


def _candidate(line: str) -> tuple[PVP | None, LabelWords | None]:
    line = _SCORE.sub("", line)
    if "{mask}" not in line and lm_bff.is_mapping(line):
        return None, lm_bff.to_label_words(line)
    template, _, mapping = line.partition("\t")
    pvp = parse_template(template)
    return pvp.with_label_words(lm_bff.to_label_words(mapping)) if mapping.strip() else pvp, None


def read_pvps(source: str | Path) -> list[PVP]:
    if python := _PYTHON.fullmatch(str(source)):
        return _import_pvps(Path(python["file"]), python["name"], python["ids"])
    if _is_chat_prompt(path := Path(source)):
        raise InputError(
            f"{path} is a chat prompt, and not a template with a {{mask}}. To improve it, use "
            f"promptkit optimize --prompt {path}."
        )
    if path.suffix.lower() in LINE_SUFFIXES:
        return [pvp for pvp, _ in read_lines(path) if pvp]
    if path.is_dir():
        path /= promptsource.FILE if (path / promptsource.FILE).exists() else PVPS_FILE
    content = yaml_files.read_yaml(path)
    if isinstance(content, list):
        content = {"pvps": content}
    elif isinstance(content, dict) and "template" in content:
        content = {"pvps": [content]}
    try:
        content = yaml_files.mapping(content, "A PVP file")
        is_promptsource = isinstance(content.get("templates"), dict)
        pvps = promptsource.to_pvps(content) if is_promptsource else pvps_from_dict(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not pvps:
        raise InputError(f"{path} holds no PVP. List them under `pvps:`.")
    ranked = any("ranked_by" in pvp for pvp in content.get("pvps", ()) if isinstance(pvp, dict))
    if ranked and LABELS_BEHIND not in content:
        warn(
            f"{path} does not record the labels that its search used, so labels_used leaves "
            "them out. Run the search again with --overwrite to record them."
        )
    return pvps


def _is_chat_prompt(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in (".md", ".markdown"):
        return path.is_file() or (path / PROMPT_FILE).exists()
    text = read_text(path)
    if path.suffix.lower() == ".txt":
        return bool(text.strip()) and not re.search(r"mask|\[Y\]|^\S* ?\{", text, re.M)
    return bool(re.search(r"""\brole["']?: *["']?(system|user)\b""", text)) and "mask" not in text


def import_from(path: Path, name: str) -> Any:
    """What the user's Python file defines under `name`, or None."""
    spec = importlib.util.spec_from_file_location(f"promptkit_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {path}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} fails to import: {type(error).__name__}: {error}") from error
    return getattr(module, name, None)


def _import_pvps(path: Path, name: str | None, pattern_ids: str | None) -> list[PVP]:
    if name is None:
        raise InputError(f"Name the PVP class too, as in {path}:MyPVP.")
    definition = import_from(path, name)
    if isinstance(definition, type) and issubclass(definition, PVP):
        return [definition(pattern_id=int(number)) for number in (pattern_ids or "0").split(",")]
    pvps = list(definition) if isinstance(definition, list | tuple) else [definition]
    if not pvps or not all(isinstance(pvp, PVP) for pvp in pvps):
        raise InputError(f"{path} has no PVP subclass, PVP or list of PVPs named {name}.")
    return pvps
