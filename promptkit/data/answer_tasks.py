"""Tasks whose answers are written, as text, a number or JSON, and how a reply is read as one."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from promptkit.data.answer_metrics import last_number
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts.chat import as_text

Kind = Literal["text", "number", "json"]
_ANSWER_LINE = re.compile(r".*\banswer[*_ ]*[:：][*_\s]*", re.I | re.S)


@dataclass(frozen=True)
class AnswerRow:
    cells: Mapping[str, JsonValue]
    """The file's row, as a metric function gets it."""
    inputs: Mapping[str, str]
    answer: JsonValue = None
    """The right answer, or None if the user gave none."""
    id: JsonValue = None
    where: str = field(default="", compare=False)
    """Its file and line, for a message."""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (text.strip() for text in self.inputs.values())))


@dataclass(frozen=True)
class AnswerTask:
    input_columns: list[str]
    answer_column: str
    """A column's name, or a dotted path that reaches into one."""
    kind: Kind
    schema: JsonObject | None = None
    """The JSON Schema that the user gave. A reply that breaks it is no answer."""

    def answer_in(self, reply: str, after_reasoning: bool = False) -> JsonValue:
        """What a metric grades: the reply's text or its parsed JSON. None if it has no answer."""
        if self.kind == "json":
            answer = last_json(reply)
            return answer if self.schema is None or self.fits_schema(answer) else None
        if after_reasoning and (lead := _ANSWER_LINE.match(reply)):
            return reply[lead.end() :].strip("*_ \n") or None
        return None if after_reasoning and self.kind == "text" else reply.strip() or None

    def cell_value(self, answer: JsonValue) -> JsonValue:
        """The answer as a prediction gives it, where a number stands without its sentence."""
        if self.kind != "number":
            return answer
        number = last_number(answer)
        return int(number) if isinstance(number, float) and number.is_integer() else number

    def fits_schema(self, answer: JsonValue) -> bool:
        from jsonschema.validators import validator_for
        from referencing import Registry

        assert self.schema is not None
        # With an empty registry, a `$ref` to a URL is never fetched.
        return validator_for(self.schema)(self.schema, registry=Registry()).is_valid(answer)


def last_json(reply: str) -> JsonValue:
    """The last object in a reply, or else its last list. Prose or a fence may surround it."""
    decoder, documents, end = json.JSONDecoder(parse_constant=str), [], 0
    for opening in re.finditer(r"[{\[]", reply):
        if opening.start() < end:
            continue
        try:
            document, end = decoder.raw_decode(reply, opening.start())
            documents.append(document)
        except (json.JSONDecodeError, RecursionError) as error:
            end = getattr(error, "pos", len(reply))  # A broken object's parts are no answer.
    objects = [document for document in documents if isinstance(document, dict)]
    return (objects or documents or [None])[-1]


def parsed_cell(cell: JsonValue) -> JsonValue:
    """A cell's object or list as strict JSON, where NaN is a blank. Any other cell is unchanged."""
    if (text := as_text(cell).strip()).startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=lambda name: None if name == "NaN" else name)
    return cell if text else None
