"""Whether a run folder holds the run that is asked for, though defaults may have changed since.

A run's identity is its data, its models, its options and its method's amounts of work. A record
also lists the options that its user left to their defaults.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from promptkit.options import Default

# Records of 0.1.0 list no defaults, so each default that has changed since is named here.
_DEFAULTS_OF_0_1_0 = {"dtype": "float32", "side": "encoder", "normalisation": "paper"}
_SCORER_OF_0_1_0 = "the sigmoid of 'toxicity'"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def defaults_in(identity: dict[str, Any]) -> list[str]:
    """The dotted names of the options and models that the user left to us."""
    models = identity.get("models", {})
    chosen = [f"models.{role}" for role, own in models.items() if isinstance(own["name"], Default)]
    if "models.model" in chosen:  # Its other options are still the user's to give.
        chosen.remove("models.model")
        chosen += [f"models.model.{name}" for name in ("name", "revision", "local")]
    scorer = _leaves(identity.get("scorer"), "scorer")
    chosen += [name for name, own in scorer if isinstance(own, Default)]
    return chosen + [
        name
        for name, own in _leaves({"options": identity.get("options", {}), "models": models})
        if isinstance(own, Default) or own is None or own is False or own in ((), [], {})
    ]


@dataclass(frozen=True)
class Differences:
    """How a recorded run differs from the one that is asked for, as dotted names."""

    given: list[str]
    """Data, and options that the user gives now."""
    dropped: list[str]
    """Options that the user gave then, and now leaves to their defaults."""
    improved: list[str]
    """Defaults and amounts of work that have changed between the two releases."""

    @classmethod
    def between(
        cls, record: dict[str, Any], identity: dict[str, Any], defaults: list[str]
    ) -> "Differences":
        found, asked = cls([], [], []), identity.get("amounts", {})
        # An amount that the record lacks was not read then. One that we lack is not read now.
        known = {"version": 1, **record.get("amounts", {})}
        amounts = {name: known.get(name, own) for name, own in asked.items()}
        recorded = {key: amounts if key == "amounts" else record.get(key) for key in identity}
        for name, old, new in _differing(recorded, identity):
            if name.endswith(".max_calls"):
                continue  # Format 1 may record a cap, and a run goes on under another.
            if name.startswith("amounts."):
                found.improved.append(name)
            elif not _among(name, defaults):
                found.given.append(name)
            elif not _was_default(record, name, old):
                found.dropped.append(name)
            elif (old or new) and not name.endswith(".dtype"):  # Precision changes no method.
                found.improved.append(name)
        return found


def _was_default(record: dict[str, Any], name: str, value: Any) -> bool:
    if "defaults" not in record:
        if name.startswith("scorer."):
            return _SCORER_OF_0_1_0 in json.dumps(record.get("scorer"))
        return value in (None, _DEFAULTS_OF_0_1_0.get(name.rpartition(".")[2]))
    return value is None or _among(name, record["defaults"])


def _among(name: str, names: list[str]) -> bool:
    return any(f"{name}.".startswith(f"{own}.") for own in names)


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if not (isinstance(value, dict) and value):
        yield name, value
        return
    for key, own in value.items():
        yield from _leaves(own, f"{name}.{key}".lstrip("."))


def _differing(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differing(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield name, old, new
