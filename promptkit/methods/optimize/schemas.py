"""JSON Schemas for an answer: the user's, one inferred from the answers, and one for a row."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Protocol, runtime_checkable

from promptkit.data.answer_tasks import AnswerRow
from promptkit.errors import InputError
from promptkit.json_types import JsonObject, JsonValue
from promptkit.texts import read_text

_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\S")
_MOST_SPANS = 1000
"""OpenAI's limit on the values of a schema's enums. A longer row's values stay free."""
_MOST_CHOICES, _ROWS_A_CHOICE = 12, 5


@runtime_checkable
class PydanticModel(Protocol):
    def model_json_schema(self) -> JsonObject: ...


SchemaLike = str | Path | JsonObject | PydanticModel | None


def read_schema(schema: SchemaLike) -> JsonObject | None:
    if schema is None:
        return None

    from jsonschema import SchemaError
    from jsonschema.validators import validator_for

    if isinstance(schema, PydanticModel):
        return schema.model_json_schema()
    try:
        document = schema if isinstance(schema, dict) else json.loads(read_text(Path(schema)))
        validator_for(document).check_schema(document)
    except (json.JSONDecodeError, SchemaError, TypeError) as error:
        raise InputError(f"--schema is not a JSON Schema: {str(error).splitlines()[0]}") from error
    if re.search(r'"\$ref": "[^#]', json.dumps(document)):
        raise InputError("--schema has a $ref to another file. Copy that part into its $defs.")
    return document


def inferred_schema(answers: Sequence[JsonValue]) -> JsonObject:
    """The narrowest plain schema that these answers fit."""
    from genson import SchemaBuilder

    builder = SchemaBuilder(schema_uri=None)
    for answer in answers:
        builder.add_object(answer)
    return _narrowed(builder.to_schema(), answers)


def _narrowed(schema: JsonObject, values: Sequence[JsonValue]) -> JsonObject:
    """With no other keys allowed, keys in their usual order, and recurring texts as choices."""
    if schema.get("type") == "integer":
        return {"type": "number"}  # A few whole numbers do not show that all are whole.
    if "items" in schema:
        items = [item for value in values if isinstance(value, list) for item in value]
        return {**schema, "items": _narrowed(schema["items"], items)}
    if schema.get("type") == "string":
        choices = list(dict.fromkeys(values))
        recur = min(map(values.count, choices)) > 1 and len(values) >= _ROWS_A_CHOICE * len(choices)
        return (
            {**schema, "enum": choices} if recur and 1 < len(choices) <= _MOST_CHOICES else schema
        )
    if "properties" not in schema:
        return schema
    objects, places = (
        [v for v in values if isinstance(v, dict)],
        defaultdict[str, list[float]](list),
    )
    for value in objects:
        for place, key in enumerate(value):
            places[key].append((place + 0.5) / len(value))
    properties = {
        key: _narrowed(schema["properties"][key], [value[key] for value in objects if key in value])
        for key in sorted(places, key=lambda key: fmean(places[key]))
    }
    return {**schema, "properties": properties, "additionalProperties": False}


def response_format(schema: JsonObject) -> JsonObject:
    """OpenAI enforces only a strict schema, and one with optional keys cannot be strict."""
    is_strict = schema.get("type") == "object" and all(
        part.get("additionalProperties") is False
        and {*part.get("required", ())} == {*part["properties"]}
        for part in _objects_in(schema)
    )
    named = {"name": "answer", "schema": schema, **({"strict": True} if is_strict else {})}
    return {"type": "json_schema", "json_schema": named}


def _objects_in(schema: JsonValue) -> Iterator[JsonObject]:
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield schema
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _objects_in(part)


def in_schema_order(answer: JsonValue, schema: JsonObject) -> JsonValue:
    """A grammar fixes the order of keys, so a demonstration must show that order."""
    if isinstance(answer, list):
        return [in_schema_order(item, schema.get("items", {})) for item in answer]
    if not isinstance(answer, dict):
        return answer
    properties = schema.get("properties", {})
    keys = [key for key in {**properties, **answer} if key in answer]
    return {key: in_schema_order(answer[key], properties.get(key, {})) for key in keys}


def copied_fields(schema: JsonObject, rows: Sequence[AnswerRow]) -> tuple[list[str], int]:
    """The text fields whose every right value is in its row's input, and the most tokens in one."""
    fields, lengths = [], [0]
    for key, part in schema.get("properties", {}).items():
        pairs = [(r.answer[key], r) for r in rows if isinstance(r.answer, dict) and key in r.answer]
        is_text = isinstance(part, dict) and part.get("type") == "string"
        if is_text and pairs and all(v and isinstance(v, str) and v in r.text for v, r in pairs):
            fields.append(key)
            lengths += [len(_TOKEN.findall(value)) for value, _ in pairs]
    return fields, max(lengths)


def held_to_spans(schema: JsonObject, fields: Sequence[str], text: str, longest: int) -> JsonObject:
    """The schema in which those fields must be spans of the text, of `longest` tokens at most."""
    tokens = list(_TOKEN.finditer(text))
    if not 0 < len(tokens) * longest <= _MOST_SPANS:
        return schema
    spans = dict.fromkeys(
        text[first.start() : last.end()]
        for start, first in enumerate(tokens)
        for last in tokens[start : start + longest]
    )
    return {
        **schema,
        "$defs": {**schema.get("$defs", {}), "span": {"type": "string", "enum": list(spans)}},
        "properties": schema["properties"] | dict.fromkeys(fields, {"$ref": "#/$defs/span"}),
    }
