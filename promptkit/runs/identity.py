"""Telling whether a recorded run is the requested one, though defaults may have changed since.

A run's identity is a JSON object of its data, models, options and effort settings (`amounts`).
A value within it has a dotted name, such as `options.updates`.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from promptkit.json_types import JsonObject, JsonValue
from promptkit.options import Default
from promptkit.runs import migrations
from promptkit.runs.record import RunRecord


def digest(content: Any) -> str:
    """The SHA-256 of the content as JSON. What JSON cannot hold is hashed as its `str`."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def defaults_in(identity: JsonObject) -> list[str]:
    """The dotted names of the models and options that the user did not set."""
    models, scorer = identity.get("models", {}), identity.get("scorer")
    names = [
        f"models.{role}" for role, model in models.items() if isinstance(model["name"], Default)
    ]
    if "models.model" in names:  # The user may still set the main model's other options.
        names.remove("models.model")
        names += [f"models.model.{key}" for key in ("name", "revision", "local")]
    names += [name for name, value in _flattened(scorer, "scorer") if isinstance(value, Default)]
    return names + [
        name
        for name, value in _flattened({"options": identity.get("options", {}), "models": models})
        if isinstance(value, Default) or value is False or value in (None, (), [], {})
    ]


@dataclass(frozen=True)
class Differences:
    """The dotted names at which a recorded run differs from the requested one."""

    given: list[str]
    """The data, and options that the request sets."""
    dropped: list[str]
    """Options that the recorded run set, and that the request leaves at their defaults."""
    improved: list[str]
    """Defaults and effort settings that have changed between the two releases."""

    @classmethod
    def between(cls, record: RunRecord, identity: JsonObject, defaults: list[str]) -> "Differences":
        """Compare a record with a request's `identity`, whose `defaults` the user did not set."""
        recorded: JsonObject = {key: record.get(key) for key in identity}
        if "amounts" in identity:  # Compare only the effort settings that both releases have.
            old_amounts = migrations.versioned_amounts(record)
            recorded["amounts"] = {
                name: old_amounts.get(name, amount) for name, amount in identity["amounts"].items()
            }
        differences = cls([], [], [])
        for name, old, new in _changes(recorded, identity):
            if migrations.is_recorded_call_cap(name):
                continue
            if name.startswith("amounts."):
                differences.improved.append(name)
            elif not _is_under(name, defaults):
                differences.given.append(name)
            elif not _was_default(record, name, old):
                differences.dropped.append(name)
            # A new option that is off changes no method, and neither does a new default precision.
            elif (old or new) and not name.endswith(".dtype"):
                differences.improved.append(name)
        return differences


def _was_default(record: RunRecord, name: str, value: JsonValue) -> bool:
    if "defaults" not in record:
        return migrations.was_default_in_0_1_0(record, name, value)
    return value is None or _is_under(name, record["defaults"])


def _is_under(name: str, parents: list[str]) -> bool:
    """Whether a dotted name is one of `parents`, or lies within one."""
    return any(f"{name}.".startswith(f"{parent}.") for parent in parents)


def _flattened(value: JsonValue, name: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Each innermost value, with its dotted name."""
    if isinstance(value, dict) and value:
        for key, child in value.items():
            yield from _flattened(child, f"{name}.{key}".lstrip("."))
    else:
        yield name, value


def _changes(
    old: JsonValue, new: JsonValue, name: str = ""
) -> Iterator[tuple[str, JsonValue, JsonValue]]:
    """The dotted name, old value and new value of each difference. A missing key is None."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield name, old, new
