"""A PVP whose pattern is a promptsource template, rendered in Jinja's sandbox."""

import random
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from statistics import multimode
from typing import TYPE_CHECKING, Any

from promptkit.errors import InputError
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts.example import Example
from promptkit.prompts.parts import SLOT, Part, Text
from promptkit.prompts.pvp import PVP, LabelWords
from promptkit.prompts.template import MAX_TEMPLATE_LENGTH

if TYPE_CHECKING:
    from jinja2 import Environment, Template
    from jinja2.runtime import Context

SEPARATOR = "|||"
Section = list[tuple[str, bool]]
"""The output between two separators: texts, each with whether an expression produced it."""

_MOST_STEPS = 100_000
_MOST_PIECES = 10_000
_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")
# Tags are matched too, so that a separator inside one is passed over.
_TAG_OR_SEPARATOR = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|(\|\|\|)", re.DOTALL)


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined, pass_context
    from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError

    class Sandbox(ImmutableSandboxedEnvironment):
        intercepted_binops = frozenset({"*", "**"})

        def call_binop(self, context: "Context", operator: str, left: Any, right: Any) -> Any:
            if operator == "**" or any(isinstance(x, int) and x > 1000 for x in (left, right)):
                raise SecurityError("the result would be too large")
            return super().call_binop(context, operator, left, right)

    @pass_context
    def as_placeholder(context: "Context", value: JsonValue) -> str:
        """Output a placeholder for the value, so that a row's text cannot act as a separator."""
        context["_values"].append(str(value))
        return f"\ue000{len(context['_values']) - 1}\ue001"

    @pass_context
    def counted_range(context: "Context", *ends: int) -> range:
        context["_steps"].append(len(range(*ends)))
        if sum(context["_steps"]) > _MOST_STEPS:
            raise SecurityError("its loops are too long")
        return range(*ends)

    environment = Sandbox(undefined=StrictUndefined, finalize=as_placeholder)
    environment.globals = {"zip": zip, "enumerate": enumerate, "range": counted_range}
    environment.filters |= {
        "choice": pass_context(lambda context, values: context["_generator"].choice(list(values))),
        "most_frequent": multimode,
        "highlight": lambda value: value,
        "to_letter": lambda number: chr(ord("A") + number),
        "reorder": lambda values, order: [values[number] for number in order],
    }
    return environment


@lru_cache(maxsize=1024)
def _compiled(source: str) -> tuple["Template", list[str]]:
    from jinja2 import TemplateError, meta

    if len(source) > MAX_TEMPLATE_LENGTH:
        raise InputError(f"A template may have at most {MAX_TEMPLATE_LENGTH:,} characters.")
    try:
        tree = _environment().parse(source)
        names = meta.find_undeclared_variables(tree)
        return _environment().from_string(tree), sorted(names, key=source.find)
    except (TemplateError, RecursionError) as error:
        raise InputError(f"The Jinja template {source!r} cannot be read: {error}") from error


def variables(source: str) -> list[str]:
    return _compiled(source)[1]


def halves(source: str) -> tuple[str, str]:
    """The source before its first separator and after. Either may hold half of a block."""
    for match in _TAG_OR_SEPARATOR.finditer(source):
        if match[1]:
            return source[: match.start()], source[match.end() :]
    return source, ""


def render(source: str, values: JsonObject) -> list[Section]:
    outputs: list[str] = []
    # Seeded by the row, so that all its statements get the same random wording.
    generator = random.Random(repr(sorted((k, v) for k, v in values.items() if isinstance(v, str))))
    helpers = {"_values": outputs, "_steps": [], "_generator": generator}
    try:
        pieces = list(islice(_compiled(source)[0].generate(values | helpers), _MOST_PIECES + 1))
        if len(pieces) > _MOST_PIECES:
            raise InputError("its output is too long")
    except Exception as error:  # A template is a program, and may fail in any way.
        raise InputError(f"The Jinja template {source!r} fails on a row: {error}") from error

    def texts(section: str) -> Iterator[tuple[str, bool]]:
        for number, piece in enumerate(_PLACEHOLDER.split(section)):
            yield (outputs[int(piece)], True) if number % 2 else (piece, False)

    return [list(texts(section)) for section in "".join(pieces).split(SEPARATOR)]


def plain(section: Section) -> str:
    return "".join(text for text, _ in section).strip()


class JinjaPVP(PVP):
    """A promptsource template, `input ||| target`, as a PVP whose slot follows the input."""

    def __init__(
        self,
        jinja: str,
        answer_choices: str,
        label_words: LabelWords | None = None,
        **settings: Any,
    ) -> None:
        self.jinja, self.answer_choices = jinja, answer_choices
        super().__init__(None, label_words, **settings)

    def get_parts(self, example: Example) -> None:
        """Unused: `ask` keeps the template's spacing."""

    @property
    def label_names(self) -> list[str]:
        """The variables that only the target uses."""
        input_tags = " ".join(tag[0] for tag in _TAG_OR_SEPARATOR.finditer(halves(self.jinja)[0]))
        not_labels = {"answer_choices", *variables(self.answer_choices)}
        not_labels.update(re.findall(r"\w+", input_tags))
        return [name for name in variables(self.jinja) if name not in not_labels]

    @property
    def fields(self) -> list[str]:
        names = dict.fromkeys([*variables(self.jinja), *variables(self.answer_choices)])
        return [name for name in names if name not in ("answer_choices", *self.label_names)]

    def render(self, values: JsonObject, label: int) -> list[Section]:
        choices = list(map(plain, render(self.answer_choices, values)))
        labels = dict.fromkeys(self.label_names, label)
        return render(self.jinja, {**values, **labels, "answer_choices": choices})

    def ask(self, example: Example) -> list[Part] | None:
        def value(name: str) -> JsonValue:
            cell = example.meta.get(name)
            return cell if isinstance(cell, list | dict | int | float) else example.field(name)

        if not self.applies_to(example):
            return None
        section = self.render({name: value(name) for name in self.fields}, 0)[0]
        if not plain(section):
            return None
        while not section[0][0].strip():
            section = section[1:]
        while not section[-1][0].strip():
            section = section[:-1]
        section[0] = section[0][0].lstrip(), section[0][1]
        section[-1] = section[-1][0].rstrip(), section[-1][1]
        source = self.jinja + self.answer_choices
        texts = [Text(text, computed and text not in source) for text, computed in section if text]
        return [*texts, Text(" "), SLOT]

    def __repr__(self) -> str:
        return f"JinjaPVP({self.name or self.jinja!r})"
