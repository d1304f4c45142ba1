"""A result's tables, for pandas and for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

from promptkit.errors import require_choice
from promptkit.json_types import JsonObject
from promptkit.lazy import Replay
from promptkit.texts import as_line

if TYPE_CHECKING:
    from pandas import DataFrame

    from promptkit.runs.results import Result

_ROWS_SHOWN = 10
_ROW_COUNT_WORDINGS = {
    "n_unanswered": "unanswered and counted as wrong",
    "n_skipped": "skipped",
    "n_seen": "left out as seen in training",
}


def per_seed(result: "Result") -> Sequence[JsonObject]:
    """The fields of each seed's result."""
    return result.seeds or [vars(result)]


def row_counts(*results: "Result") -> dict[str, str]:
    """The counts of unanswered, skipped and seen test rows that are not zero, by their wording.

    A count that differs between seeds is given as a range.
    """
    texts = {}
    for name, wording in _ROW_COUNT_WORDINGS.items():
        counts = [seed.get(name) or 0 for result in results for seed in per_seed(result)]
        if most := max(counts):
            texts[wording] = str(most) if min(counts) == most else f"{min(counts)} to {most}"
    return texts


def _tables(result: "Result") -> dict[str, Iterable[JsonObject]]:
    """The result's tables by name, with the main one first."""
    details, seeds, predictions = result.details or {}, per_seed(result), result.predictions
    audit_tables = details.get("tables")
    columns = ["seed", "labels_used", "n_test"]
    columns += [name for name in _ROW_COUNT_WORDINGS if any(seed.get(name) for seed in seeds)]
    controls = result.controls or {}
    tables: dict[str, Iterable[JsonObject] | None] = {
        "predictions": Replay(lambda: map(_flat, predictions)) if predictions else None,
        "candidates": result.candidates,
        "rows": result.rows,
        **(audit_tables if isinstance(audit_tables, dict) else {}),
        **{name: details.get(name) for name in ("curves", "summary", "claims", "evidence")},
        "stages": list(map(_flat, details.get("stages", ()))),
        "metrics": [
            {name: seed.get(name) for name in columns} | (seed.get("metrics") or {})
            for seed in seeds
        ],
        "row_results": Replay(lambda: map(_flat, rows)) if (rows := result.row_results) else None,
        "controls": [{"control": name, "accuracy": score} for name, score in controls.items()],
        "layers": details.get("layers"),
        "suspects": result.suspects,
        **(result.diagnostics or {}),
    }
    return {name: rows for name, rows in tables.items() if rows}


def frame(result: "Result", table: str | None) -> "DataFrame":
    import pandas as pd

    tables = _tables(result)
    table = table or next(iter(tables))
    require_choice("table", table, tables)
    return pd.DataFrame(list(tables[table]))


def html(result: "Result") -> str:
    import pandas as pd

    tables = _tables(result)
    lines = [f"<p><b>Warning:</b> {escape(sentence)}</p>" for sentence in result.warnings]
    for name in ("chosen", "estimate", "advantage", "run"):
        if (value := getattr(result, name)) is not None:
            lines.append(f"<p><b>{name}:</b> {escape(as_line(value))}</p>")
    for name in dict.fromkeys(["metrics", next(iter(tables)), "controls"]):
        if name in tables:
            head = pd.DataFrame(islice(tables[name], _ROWS_SHOWN)).map(as_line)
            lines += [f"<p><b>{name}</b></p>", head.to_html(index=False)]
    lines.append(f"<p>In full, by <code>to_frame</code>: {escape(', '.join(tables))}</p>")
    # The classes stop Jupyter from reading a text's dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</div>'


def _flat(row: JsonObject) -> JsonObject:
    """The row with a column for each of its probabilities and metrics."""
    columns = {k: v for k, v in row.items() if k not in ("probabilities", "metrics", "members")}
    columns |= {f"p_{label}": p for label, p in row.get("probabilities", {}).items()}
    return columns | (row.get("metrics") or {})
