"""promptsource's templates.yaml files (Bach et al., 2022), as PVPs."""

import re

from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.prompts import yaml_files
from promptkit.prompts.formats import jinja
from promptkit.prompts.formats.jinja import JinjaPVP
from promptkit.prompts.pvp import PVP, SharedWord
from promptkit.prompts.template import escape

FILE = "templates.yaml"

_BY_POSITION = re.compile(r"answer_choices\s*\[\s*\w+\s*(-\s*1\s*)?\]")
_FIELD = re.compile("\ue002(\\w+)\ue003")


def to_pvps(content: JsonObject) -> list[PVP]:
    entries = [yaml_files.mapping(entry, "A template") for entry in content["templates"].values()]
    by_name = {entry.get("name") or str(n): _to_pvp(entry) for n, entry in enumerate(entries)}
    if unusable := [name for name, pvp in by_name.items() if pvp is None]:
        warn(
            "These promptsource templates do not ask for the label among fixed choices, and were "
            f"left out: {listed(unusable)}."
        )
    return [pvp for pvp in by_name.values() if pvp is not None]


def _to_pvp(entry: JsonObject) -> PVP | None:
    source = yaml_files.string(entry.get("jinja"), "`jinja`")
    choices = yaml_files.string(entry.get("answer_choices", ""), "`answer_choices`")
    pvp = JinjaPVP(source, choices, name=entry.get("name"))
    if jinja.SEPARATOR not in choices or len(pvp.label_names) != 1 or not (words := _words(pvp)):
        return None
    label_words = {str(n): _FIELD.sub(r"{\1}", escape(word)) for n, word in enumerate(words)}
    try:
        return pvp.with_label_words(label_words)
    except SharedWord:
        return None


def _words(pvp: JinjaPVP) -> list[str]:
    """Each label's target, with the columns' names standing in for their texts."""
    placeholders = {name: f"\ue002{name}\ue003" for name in pvp.fields}
    try:
        choices = list(map(jinja.plain, jinja.render(pvp.answer_choices, placeholders)))
        if _BY_POSITION.search(jinja.halves(pvp.jinja)[1]):
            return choices
        targets = [jinja.plain(pvp.render(placeholders, n)[-1]) for n in range(len(choices))]
    except InputError:  # It needs a real row's lists or numbers.
        return []
    return targets if all(targets) else []
