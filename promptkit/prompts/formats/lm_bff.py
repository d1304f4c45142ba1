"""LM-BFF's template strings and label mappings. They are parsed, never evaluated."""

import ast
import re

from promptkit.errors import InputError
from promptkit.prompts.example import POSITIONAL_FIELDS
from promptkit.prompts.labels import FileId
from promptkit.prompts.pvp import LabelWords, checked_label_words
from promptkit.prompts.template import MAX_TEMPLATE_LENGTH, escape

_SENTENCE = re.compile(r"(?P<space>\+?)sent(?P<case>[lu]?)(?P<cut>-?)_(?P<number>[01])")
_VARIABLE = re.compile(r"\+?(sent|labelx?)[a-z-]{0,3}_?\d+")
_CASES = {"": "", "l": "|lower_first", "u": "|upper_first"}


def is_template(text: str) -> bool:
    return "*mask*" in text and "{mask}" not in text


def to_template(text: str) -> str:
    """`*cls**sent_0*_It_was*mask*.*sep+*` gives `{text_a} It was {mask}.`"""
    pieces = [piece for piece in text.strip().split("*") if piece and piece != "cls"]
    if pieces and pieces[-1] in ("sep", "sep+"):
        pieces.pop()
    template = ""
    for piece in pieces:
        if piece == "mask":
            # LM-BFF's label words always carry a leading space.
            template = template.rstrip(" ") + " {mask}"
        elif piece in ("sep", "sep+"):
            template += "{sep}"
        elif field := _SENTENCE.fullmatch(piece):
            filters = _CASES[field["case"]] + ("|drop_last" if field["cut"] else "")
            name = POSITIONAL_FIELDS[int(field["number"])]
            template += f"{' ' if field['space'] else ''}{{{name}{filters}}}"
        elif _VARIABLE.fullmatch(piece):
            raise InputError(
                f"*{piece}* in '{text}' is not one of LM-BFF's variables for sent_0 or sent_1. "
                "For demonstrations, give the plain template and add --demos."
            )
        else:
            template += escape(piece.replace("_", " "))
    return template


def is_mapping(text: str) -> bool:
    return text.lstrip().startswith("{") and ":" in text


def to_label_words(text: str) -> LabelWords:
    try:
        content = ast.literal_eval(text.strip()[:MAX_TEMPLATE_LENGTH])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        content = None
    if not isinstance(content, dict) or not all(isinstance(w, str) for w in content.values()):
        raise InputError(f"{text[:80]} is not a mapping such as {{'0':'terrible','1':'great'}}.")
    words = {FileId(key) if type(key) is int else key: escape(w) for key, w in content.items()}
    checked_label_words(words)
    return words
