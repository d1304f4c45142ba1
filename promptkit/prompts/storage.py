"""PVPs to and from plain data."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from promptkit.errors import InputError
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts import template as syntax
from promptkit.prompts import yaml_files
from promptkit.prompts.example import Example
from promptkit.prompts.formats.jinja import JinjaPVP
from promptkit.prompts.parts import Marker, Part, Text
from promptkit.prompts.pvp import PVP

_KEYS = ("template", "label_words", "name", "when", "multi_token", "hinge", "answer_choices")
_SEARCH_KEYS = ("loss", "ranked_by", "rows", "source", "system")
"""What a search notes beside a PVP. They describe it and do not change it."""
LABELS_BEHIND = "labels_behind"
"""The key in a PVP file for `PVP.labels_behind`, which is written with spaces between."""
_OVERRIDABLE_METHODS = ("label_scores", "ask", "words", "state")
_PLACEHOLDER = re.compile("([Aa])\ue000([^\ue001]*)\ue001(\\.?)")


def pvp_to_dict(pvp: PVP) -> JsonObject:
    optional = {
        "name": pvp.name,
        "when": dict(pvp.when),
        "multi_token": None if pvp.multi_token == "mean" else pvp.multi_token,
        "hinge": None if pvp.hinge == "sum" else pvp.hinge,
    }
    template = pvp.template or repr(pvp)
    if isinstance(pvp, JinjaPVP):
        template, optional["answer_choices"] = pvp.jinja, pvp.answer_choices
    return {
        "template": template,
        "label_words": pvp.label_words,
        **{key: value for key, value in optional.items() if value},
    }


def pvp_from_dict(content: JsonValue, shared_words: JsonValue = None) -> PVP:
    entry = {"template": content} if isinstance(content, str) else content
    entry = yaml_files.mapping(entry, "a PVP", _KEYS + _SEARCH_KEYS)
    if "template" not in entry:
        raise InputError("Each PVP needs a `template`, such as '{text} It was {mask}.'")
    words = entry.get("label_words", shared_words)
    template = yaml_files.string(entry["template"], "`template`")
    make_pvp: Callable[..., PVP] = partial(PVP, template)
    if "answer_choices" in entry:  # The template is then in promptsource's syntax.
        choices = yaml_files.string(entry["answer_choices"], "`answer_choices`")
        make_pvp = partial(JinjaPVP, template, choices)
    return make_pvp(
        None if words is None else _read_label_words(words),
        name=entry.get("name"),
        when=yaml_files.mapping(entry.get("when", {}), "`when`"),
        multi_token=entry.get("multi_token"),
        hinge=entry.get("hinge"),
    )


def pvps_from_dict(content: JsonObject) -> list[PVP]:
    entries = content.get("pvps", [])
    if not isinstance(entries, list):
        raise InputError("`pvps` must be a list, each entry starting with `- template:`.")
    pvps = [pvp_from_dict(entry, content.get("label_words")) for entry in entries]
    fingerprints = yaml_files.string(content.get(LABELS_BEHIND, ""), f"`{LABELS_BEHIND}`").split()
    for pvp in pvps if fingerprints else ():
        pvp.labels_behind = fingerprints
    return pvps


def _read_label_words(content: JsonValue) -> dict[str, tuple[str, ...]]:
    return {
        label: yaml_files.strings(words, f"The words of '{label}'")
        for label, words in yaml_files.mapping(content, "`label_words`").items()
    }


def as_template(pvp: PVP, examples: Sequence[Example]) -> PVP | None:
    """A plain PVP that behaves as `pvp` does, or None if no template can match its code."""
    if type(pvp) is JinjaPVP:
        return pvp
    if any(getattr(type(pvp), name) is not getattr(PVP, name) for name in _OVERRIDABLE_METHODS):
        return None
    try:
        template = pvp.template or _trace(pvp, examples[0])
        plain = PVP(
            template,
            pvp.label_words,
            name=pvp.name,
            when=pvp.when,
            multi_token=pvp.multi_token,
            hinge=pvp.hinge,
        )
        same = all(_merged(plain.ask(row)) == _merged(pvp.ask(row)) for row in examples)
    except Exception:  # The user's get_parts may do anything with a placeholder.
        return None
    return plain if same else None


class _Placeholder(str):
    """Stands in for a field, and fails if `get_parts` branches on what the field says."""

    def _inspected(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("get_parts reads its text")

    __eq__ = __ne__ = __contains__ = __len__ = __hash__ = _inspected
    startswith = endswith = split = replace = find = count = _inspected


class _TracedExample(Example):
    def field(self, name: str) -> str:
        # The capital and the full stop reveal lowercase_first and remove_final_punc.
        return _Placeholder(f"A\ue000{name}\ue001.")

    def unlabelled(self) -> Example:
        return self


def _trace(pvp: PVP, example: Example) -> str:
    """Recover the template that `get_parts` builds, by giving it a placeholder for each field."""
    blank = _TracedExample({}, example.text_columns)
    traced = _TracedExample({name: blank.field(name) for name in example.meta}, blank.text_columns)
    return "".join(map(_as_template_text, pvp.ask(traced) or []))


def _as_template_text(part: Part) -> str:
    if isinstance(part, Marker):
        return part.value
    shortenable = part.shortenable

    def field(match: re.Match[str]) -> str:
        filters = {
            "strip_punct": not match[3],
            "lower_first": match[1] == "a",
            "keep": not shortenable,
        }
        return "{" + "|".join([match[2], *(name for name in filters if filters[name])]) + "}"

    return _PLACEHOLDER.sub(field, syntax.escape(part.text))


def _merged(parts: Sequence[Part] | None) -> list[Part]:
    """The parts with neighbouring texts joined, where both or neither may be shortened."""
    merged: list[Part] = []
    for part in parts or []:
        match merged[-1:], part:
            case [Text() as last], Text() as text if text.shortenable == last.shortenable:
                merged[-1] = Text(last.text + text.text, text.shortenable)
            case _:
                merged.append(part)
    return merged
