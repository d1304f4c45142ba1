"""A result's tables, for pandas and for notebooks. Each function takes its fields by name."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

from promptkit.errors import require_choice
from promptkit.lazy import Replay
from promptkit.texts import described

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[str, Any]
_ROWS_SHOWN = 10

ROW_COUNTS = {
    "n_unanswered": "unanswered and counted as wrong",
    "n_skipped": "skipped",
    "n_seen": "left out as seen in training",
}
"""The counts of test rows that are shown beside a score, each with what it says of its rows."""


def row_counts(result: Mapping[str, Any]) -> dict[str, str]:
    """Each of the `ROW_COUNTS` that is not zero, by its wording. Seeds that differ give a range."""
    found = {}
    for name, wording in ROW_COUNTS.items():
        counts = [seed.get(name) or 0 for seed in result.get("seeds") or [result]]
        if most := max(counts):
            found[wording] = str(most) if min(counts) == most else f"{min(counts)} to {most}"
    return found


def tables(result: Mapping[str, Any]) -> dict[str, Iterable[Row]]:
    """The result's tables by name, with the main one first."""
    details, seeds = result["details"] or {}, result["seeds"] or [result]
    grouped = details.get("tables")
    counts = ["seed", "labels_used", "n_test"]
    counts += [name for name in ROW_COUNTS if any(own.get(name) for own in seeds)]
    found: dict[str, Any] = {
        "predictions": result["predictions"] and Replay(lambda: map(_flat, result["predictions"])),
        "candidates": result["candidates"],
        "rows": result["rows"],
        **(grouped if isinstance(grouped, dict) else {}),
        **{name: details.get(name) for name in ("curves", "summary", "claims", "evidence")},
        "stages": list(map(_flat, details.get("stages", ()))),
        "metrics": [
            {**{n: own.get(n) for n in counts}, **(own.get("metrics") or {})} for own in seeds
        ],
        "controls": [{"control": k, "accuracy": v} for k, v in (result["controls"] or {}).items()],
        "layers": details.get("layers"),
        "suspects": result["suspects"],
        **(result["diagnostics"] or {}),
    }
    return {name: rows for name, rows in found.items() if rows}


def frame(result: Mapping[str, Any], table: str | None) -> "DataFrame":
    import pandas as pd

    known = tables(result)
    table = table or next(iter(known))
    require_choice("table", table, known)
    return pd.DataFrame(list(known[table]))


def html(result: Mapping[str, Any]) -> str:
    import pandas as pd

    known = tables(result)
    lines = [f"<p><b>Warning:</b> {escape(sentence)}</p>" for sentence in result["warnings"]]
    for name in ("chosen", "estimate", "advantage", "run"):
        if (value := result[name]) is not None:
            lines.append(f"<p><b>{name}:</b> {escape(described(value))}</p>")
    for name in dict.fromkeys(["metrics", next(iter(known)), "controls"]):
        if name in known:
            shown = pd.DataFrame(islice(known[name], _ROWS_SHOWN)).map(described)
            lines += [f"<p><b>{name}</b></p>", shown.to_html(index=False)]
    lines.append(f"<p>In full, by <code>to_frame</code>: {escape(', '.join(known))}</p>")
    # The classes stop Jupyter from reading a text's dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</div>'


def _flat(row: Row) -> Row:
    chances = {f"p_{label}": chance for label, chance in row.get("probabilities", {}).items()}
    plain = {k: v for k, v in row.items() if k not in ("probabilities", "metrics", "members")}
    return {**plain, **chances, **(row.get("metrics") or {})}
