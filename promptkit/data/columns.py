"""Guessing which columns hold the text and which the label."""

from collections.abc import Collection, Sequence
from statistics import fmean

from promptkit.data.files.header import LABEL_NAMES, TEXT_NAMES, TITLE_NAMES
from promptkit.data.files.tables import Table
from promptkit.data.guesses import added_columns
from promptkit.errors import InputError, closest, listed
from promptkit.prompts.example import folded
from promptkit.prompts.labels import LabelSet, as_number, label_key, label_text

_SAMPLE = 2000


def require_column(table: Table, name: str) -> str:
    if (column := table.find(name)) is None:
        close = closest(name, table.columns)
        hint = f" Did you mean {close}?" if close else ""
        raise InputError(
            f"{table.source} has no column '{name}'; it has {listed(table.columns)}.{hint}"
        )
    return column


def guess_label_column(
    table: Table, texts: Collection[str] = (), labels: LabelSet | None = None
) -> str | None:
    """The label column, or None if the table seems to have none."""
    others = [name for name in _users_columns(table) if folded(name) not in map(folded, texts)]
    named = [column for column in others if folded(column) in LABEL_NAMES]
    if exact := [column for column in named if folded(column) == "label"]:
        return exact[0]
    if labels is None:
        candidates = named or [column for column in others if _is_categorical(table, column)]
    else:
        candidates = [name for name in others if _has_labels(table, name, labels, name in named)]
        # A column called "class" that holds other things is a mistake to report, not to skip.
        candidates = [column for column in candidates if column in named] or candidates or named
    if len(candidates) > 1:
        raise InputError(
            f"In {table.source}, the label could be in {' or '.join(candidates)}. "
            "Choose with --label-column."
        )
    return candidates[0] if candidates else None


def guess_text_columns(table: Table, label_column: str | None) -> tuple[str, ...]:
    others = [column for column in _users_columns(table) if column != label_column]
    if any(folded(column) == "text" for column in others):
        chosen = [column for column in others if folded(column) in ("text", *TITLE_NAMES)]
    else:
        chosen = [c for c in others if folded(c) in TEXT_NAMES or _mean_words(table, c) >= 4]
    chosen = [column for column in chosen if not _repeats_another(table, column, chosen)]
    if not chosen:
        prose = [column for column in others if _mean_letters(table, column)]
        if not prose:
            raise InputError(
                f"No column of {table.source} looks like text ({listed(table.columns)}). "
                "Name it with --text-columns."
            )
        chosen = [max(prose, key=lambda column: _mean_letters(table, column))]
    return tuple(chosen)


def _users_columns(table: Table) -> list[str]:
    added = added_columns(table)
    return [column for column in table.columns if column not in added]


def _sample(table: Table, column: str) -> list[str]:
    return table.values(column)[:_SAMPLE]


def _mean_words(table: Table, column: str) -> float:
    values = _sample(table, column)
    mostly_filled = fmean(map(bool, values)) >= 0.8
    return fmean(len(value.split()) for value in values) if mostly_filled else 0.0


def _mean_letters(table: Table, column: str) -> float:
    return fmean(sum(map(str.isalpha, value)) for value in _sample(table, column))


def _is_categorical(table: Table, column: str) -> bool:
    values = [label_key(value) for value in table.values(column) if value]
    return 2 <= len(set(values)) <= len(values) / 2 and _mean_words(table, column) < 4


def _has_labels(table: Table, column: str, labels: LabelSet, has_label_name: bool) -> bool:
    values = [value for value in map(label_text, _sample(table, column)) if value]
    if not has_label_name and all(as_number(value) is not None for value in values):
        # Small numbers all look like label ids, so they count only if they repeat.
        return _is_categorical(table, column) and all(map(labels.find, values))
    return bool(values) and fmean(labels.find(value) is not None for value in values) > 0.5


def _repeats_another(table: Table, column: str, columns: Sequence[str]) -> bool:
    """Whether each of the column's texts is part of the text beside it in another column."""
    texts = _sample(table, column)
    return any(
        texts != wholes and all(text in whole for text, whole in zip(texts, wholes, strict=True))
        for wholes in (_sample(table, other) for other in columns if other != column)
    )
