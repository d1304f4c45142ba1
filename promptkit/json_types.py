"""Types for parsed JSON and YAML, whose shape no type checker can know."""

from typing import Any

JsonObject = dict[str, Any]
"""An object that was parsed, or will be written. Where its keys are fixed, prefer a TypedDict."""

JsonValue = JsonObject | list[Any] | str | int | float | bool | None
"""A whole document or one of its values, which must be narrowed with `isinstance` before use."""
