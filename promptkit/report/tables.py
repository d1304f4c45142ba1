"""How a result's rows are arranged for a person, the same in a terminal and on a page."""

from collections.abc import Sequence

from promptkit.json_types import JsonObject
from promptkit.runs.results import Result


def winner(result: Result) -> list[JsonObject]:
    """The prompt that a search chose or, for a blend, each of its prompts with its `share`."""
    blend = (result.details or {}).get("blend") or [{}]
    return [(result.chosen or {}) | member for member in blend]


def by_loss(candidates: Sequence[JsonObject]) -> list[list[JsonObject]]:
    """The candidates in groups that were measured in the same way, as only their losses compare."""
    groups: dict[tuple[str, int], list[JsonObject]] = {}
    for pvp in candidates:
        groups.setdefault((pvp["ranked_by"], pvp["rows"]), []).append(pvp)
    return [sorted(group, key=lambda pvp: pvp["loss"]) for group in groups.values()]


def of_candidates(shown: Sequence[JsonObject]) -> list[JsonObject]:
    """Each candidate's loss, and the columns in which they differ."""
    keys = ("ranked_by", "rows", "source", "template", "system", "label_words", "training")
    varying = [key for key in keys if len({str(pvp.get(key)) for pvp in shown}) > 1]
    return [{key: pvp.get(key) for key in ("loss", *varying)} for pvp in shown]


def of_audit(details: JsonObject) -> dict[str, list[JsonObject]]:
    """An audit's tables by name, without those that are only the points of its plot."""
    tables = details["tables"]
    return {name: tables[name] for name in tables if name not in ("curve", "buckets")}


def figures_first(rows: Sequence[JsonObject]) -> list[JsonObject]:
    """The rows with their intervals joined up, and with the counts last, where a table is cut."""
    counts = [key for key in rows[0] if any(type(row.get(key)) is int for row in rows)]
    joined = list(map(_with_intervals, rows))
    keys = sorted(joined[0], key=lambda key: key in counts or key.endswith("_sd"))
    return [{key: row.get(key) for key in keys} for row in joined]


def _with_intervals(row: JsonObject) -> JsonObject:
    """The row with each pair of `low` and `high` columns joined to the column before them."""
    cells: JsonObject = {}
    for key, value in row.items():
        if isinstance(value, float):
            value = f"{value:.2f}" if abs(value) > 1 else f"{value:.3f}"
        end = key.rpartition("_")[2]
        if end not in ("low", "high"):
            cells[key] = value
        elif value is not None:
            cells[next(reversed(cells))] += f" [{value}, " if end == "low" else f"{value}]"
    return cells
