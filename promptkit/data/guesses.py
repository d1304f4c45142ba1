"""Telling our guesses from the user's labels, in a table that `--output` wrote."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress

from promptkit.data.files.tables import Row, Table
from promptkit.errors import InputError, listed
from promptkit.prompts.example import cell_text, folded
from promptkit.prompts.labels import LabelSet, as_number, label_key, label_text

PREDICTION, SOURCE = "predicted_label", "label_source"
CONFIDENCE, SECOND_CHOICE, CHECK = "confidence", "second_choice", "check"
SIMILAR_ID, SIMILAR_TEXT = "similar_id", "similar_text"
TO_LABEL, TYPICAL, UNSURE, UNLIKE = "to_label", "typical", "unsure", "unlike any labelled row"
"""The column that `suggest` adds, and the reasons that it gives there."""
GIVEN, PREDICTED, UNANSWERED, UNLABELLED = "given", "predicted", "unanswered", "unlabelled"
"""The values of the `label_source` column. The last is for a table with no label column to fill."""
CLASH_SUFFIX = "_new"
"""Added to a column's name for as long as the user has a column of that name."""

_REGRESSION_ANSWER = re.compile(r"-?\d+[.,]\d{9,}")
"""A regression model's answer has more digits than a person would type."""


def added_columns(table: Table) -> list[str]:
    """The columns that we added to the user's. Empty if we did not write this table."""
    sources = _source_columns(table)
    markers = sources or _remains_of_output(table)
    added = {*markers, *filter(None, (_prediction_beside(table, name) for name in markers))}
    reasons = {"", TYPICAL, UNSURE, UNLIKE}
    suggested = [c for c in _columns_named(table, TO_LABEL) if reasons.issuperset(table.values(c))]
    if not added:
        return suggested
    # Ours were put after the user's, so a `confidence` further left is theirs.
    start = min(map(table.columns.index, added))
    if not _columns_named(table, PREDICTION) and (second := _columns_named(table, SECOND_CHOICE)):
        start = min(start, table.columns.index(second[-1]))
        start -= table.columns[start - 1] in _columns_named(table, CONFIDENCE)
    later = table.columns[start:]
    for name in (CONFIDENCE, SECOND_CHOICE, CHECK, SOURCE, SIMILAR_ID, SIMILAR_TEXT):
        added.update(column for column in _columns_named(table, name) if column in later)
    between = later[: max((n for n, column in enumerate(later) if column in added), default=0)]
    added.update(column for column in between if column.lower().startswith("p_"))
    return [column for column in table.columns if column in added or column in suggested]


def added_for_other_labels(table: Table, column: str | None) -> list[str]:
    """The columns that we added when we filled a label column other than `column`."""
    added, classes, columns = added_columns(table), written_labels(table), []
    for source in _source_columns(table):
        if (prediction := _prediction_beside(table, source)) is None:
            continue
        filled = [folded(mark) == PREDICTED for mark in table.values(source)]
        guessed = list(compress(_predictions(table, prediction), filled))
        filled_columns = []
        for name in (name for name in table.columns if name not in added):
            cells = (label_text(row[name]) for row in compress(table.rows, filled))
            same = map(_same_label, (classes.find(cell) or cell for cell in cells), guessed)
            if sum(same) > len(guessed) / 2:
                filled_columns.append(name)
        if filled_columns and column not in filled_columns:
            columns += added[added.index(prediction) : added.index(source) + 1]
    return columns


def added_column(table: Table, name: str) -> str | None:
    """Our column of this name, which may end in `CLASH_SUFFIX`."""
    added = added_columns(table)
    return next((c for c in reversed(_columns_named(table, name)) if c in added), None)


def guessed_and_corrected_rows(
    table: Table, column: str, labels: LabelSet | None = None
) -> tuple[set[int], set[int]]:
    """The rows that still hold our guess, and those where the user has typed a label since.

    A row whose `label_source` is `given` is in neither. Where so many of our columns were deleted
    that a guess cannot be told from a label, the table is refused.
    """
    guessed: set[int] = set()
    typed: set[int] = set()
    cells = [label_text(row[column]) for row in table.rows]
    if not (sources := _source_columns(table)):
        _require_no_guesses(table, cells, labels)
    # A table that was filled more than once may have several sets of our columns.
    for source in sources:
        marks = list(map(folded, table.values(source)))
        typed = {n for n, mark in enumerate(marks) if cells[n] and mark != GIVEN}
        filled = [n for n in sorted(typed) if marks[n] not in (UNANSWERED, UNLABELLED)]
        if (guesses := _model_answers(table, source, cells)) is not None:
            guessed.update(_unchanged(table, cells, guesses, filled, labels))
        elif filled:
            raise InputError(
                f"{table.source} has lost its {PREDICTION} column, so your corrections cannot be "
                f"told from our guesses ({table.unit} {listed(table.numbers[n] for n in filled)}). "
                f"Put it back, or set {SOURCE} to {GIVEN} where the label is yours and blank the "
                "other labels."
            )
    if guessed and (retyped := guessed.intersection(retyped_predictions(table))):
        answers = table.values(added_column(table, PREDICTION) or "")
        misplaced = [n for n in retyped if not _same_label(cells[n], label_text(answers[n]))]
        if misplaced:
            raise InputError(
                f"{table.where(min(misplaced))}: {PREDICTION} was changed, but {column} still "
                f"holds our guess. Type your corrections in {column}."
            )
    return guessed, typed - guessed


def picked_as_hard(table: Table) -> set[int]:
    """The rows that the user was led to label because a model was unsure of them."""
    hard: set[int] = set()
    if column := added_column(table, TO_LABEL):
        hard.update(n for n, cell in enumerate(table.values(column)) if cell in (UNSURE, UNLIKE))
    if column := added_column(table, CHECK):
        hard.update(n for n, mark in enumerate(table.values(column)) if mark)
    return hard


def written_labels(table: Table) -> LabelSet:
    """The classes of the model that wrote the table, in the order of their ids."""
    return LabelSet(tuple(probability_columns(table)))


def probability_columns(table: Table) -> dict[str, str]:
    """The column of each class's probability."""
    added, columns = added_columns(table), {}
    for column in (column for column in added if column.lower().startswith("p_")):
        name, plain = column, column.removesuffix(CLASH_SUFFIX)
        while name != plain and table.find(plain) not in (None, *added):
            name, plain = plain, plain.removesuffix(CLASH_SUFFIX)
        columns[name[2:]] = column
    return columns


def _require_no_guesses(table: Table, cells: list[str], labels: LabelSet | None) -> None:
    """Refuse a table of ours that has no `label_source`, if any label in it may be our guess."""
    if not (remains := _remains_of_output(table)):
        return
    doubtful = [n for n, cell in enumerate(cells) if cell]
    if (guesses := _model_answers(table, remains[-1], cells)) is not None:
        doubtful = list(_unchanged(table, cells, guesses, doubtful, labels))
    if doubtful:
        raise InputError(
            f"{table.source} has our predictions but no {SOURCE}, so {len(doubtful)} labels cannot "
            f"be told from our guesses ({table.unit} {listed(table.numbers[n] for n in doubtful)})"
            f". Put that column back, or add one named {SOURCE} with {GIVEN} in each row whose "
            f"label is yours. If {PREDICTION} is your column, rename it."
        )


def retyped_predictions(table: Table) -> dict[int, str]:
    """The model's original answer, in each row whose prediction was typed over."""
    prediction, confidence = (added_column(table, name) for name in (PREDICTION, CONFIDENCE))
    # With several sets of our columns, the probabilities may be another model's.
    columns = {} if _source_columns(table)[1:] else probability_columns(table)
    if not (prediction and confidence and columns):
        return {}
    originals = {}
    for n, name in enumerate(_predictions(table, prediction)):
        row = table.rows[n]
        is_intact = not name or name in columns and row[columns[name]] == row[confidence]
        if not is_intact and (likeliest := _likeliest(row, columns, name)) not in (None, "", name):
            originals[n] = likeliest or ""
    return originals


def _predictions(table: Table, column: str) -> list[str]:
    """The column's classes, by their names before any spreadsheet took them for numbers."""
    classes, cells = written_labels(table), map(label_text, table.values(column))
    return [_class_in(cell, classes) or cell for cell in cells]


def _class_in(cell: str, classes: LabelSet) -> str | None:
    return classes.find(cell) or classes.find(cell.replace(",", "."))


def _likeliest(row: Row, columns: dict[str, str], preferred: str | None) -> str | None:
    """The row's likeliest class, or "" if it has no answer. Rounding may tie it with `preferred`.

    None if the probabilities do not sum to 1, as when one is deleted or a row has several labels.
    """
    probabilities = {name: _number(cell_text(row[column])) or 0 for name, column in columns.items()}
    if abs((total := sum(probabilities.values())) - 1) > 0.01:
        return None if total else ""
    return max(probabilities, key=lambda name: (probabilities[name], name == preferred))


def _model_answers(table: Table, beside: str, cells: list[str]) -> list[str] | None:
    """What the model answered in each row. None if the columns that say so were deleted."""
    columns, find = probability_columns(table), written_labels(table).find
    if not (prediction := _prediction_beside(table, beside)) or not any(table.values(prediction)):
        names = [_likeliest(r, columns, find(c)) for r, c in zip(table.rows, cells, strict=True)]
        return [name or "" for name in names] if any(names) and None not in names else None
    guesses = _predictions(table, prediction)
    # A class that is gone from both columns was renamed throughout, which corrects nothing.
    in_use, retyped = {*guesses, *cells}, retyped_predictions(table)
    return [retyped[n] if retyped.get(n) in in_use else guess for n, guess in enumerate(guesses)]


def _unchanged(
    table: Table, cells: list[str], guesses: list[str], rows: list[int], labels: LabelSet | None
) -> Iterator[int]:
    """Those of the `rows` whose cell is still our guess, by name, by id or by a task's alias."""
    classes, counts = written_labels(table), Counter(map(label_key, cells))
    user_labels = {cells[n] for n in set(range(len(cells))) - set(rows)} - {""}
    uses_aliases = classes.names and not any(map(classes.find, user_labels))
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for n in rows:
        spellings[guesses[n]][cells[n]] += 1
    for n in rows:
        cell, guess = cells[n], guesses[n]
        name = _class_in(cell, classes) or (labels and labels.find(cell)) or cell
        if _same_label(cell, guess):
            yield n
        elif _same_label(name, guess):
            # We spell a guess as the user spells that label, so a rarer spelling is not ours.
            if cell in user_labels or counts[label_key(cell)] > counts[label_key(guess)]:
                yield n
        elif uses_aliases and cell in user_labels and not classes.find(name):
            # The task's aliases are unknown here, so the commonest cell for a guess is its alias.
            commonest = spellings[guess].most_common(1)[0][0]
            if cell == commonest and guess not in spellings[guess]:
                yield n


def _same_label(label: str, guess: str) -> bool:
    first, second = _number(label), _number(guess)
    is_regression = any(map(_REGRESSION_ANSWER.fullmatch, (label, guess)))
    if is_regression and first is not None and second is not None:
        return math.isclose(first, second, rel_tol=1e-6)  # A spreadsheet rounds when it saves.
    return label_key(label) == label_key(guess)


def _number(text: str) -> float | None:
    return as_number(text.replace(",", "."))


def _remains_of_output(table: Table) -> list[str]:
    """The columns that show that we wrote a table whose `label_source` was deleted."""
    names = (PREDICTION, CONFIDENCE, SECOND_CHOICE, CHECK)
    prediction, confidence, second, check = (_columns_named(table, name) for name in names)
    if second and (prediction or (confidence and check)):
        return second
    if prediction and confidence and check:
        return check[-1:]
    return [column for column in prediction if _fills_another_column(table, column)]


def _fills_another_column(table: Table, prediction: str) -> bool:
    """Whether a column to the left has no blank beside a prediction, and mostly repeats it."""
    guesses = table.values(prediction)
    for column in table.columns[: table.columns.index(prediction)]:
        pairs = [pair for pair in zip(table.values(column), guesses, strict=True) if pair[1]]
        repeated = [guess for cell, guess in pairs if cell == guess]
        # No person types a regression model's answer, so one repeat of that is enough.
        if any(map(_REGRESSION_ANSWER.fullmatch, repeated)) or (
            len(repeated) > len(pairs) / 2 and all(cell for cell, _ in pairs)
        ):
            return True
    return False


def _columns_named(table: Table, name: str) -> list[str]:
    pattern = re.compile(f"{folded(name)}( {folded(CLASH_SUFFIX)})*")
    return [column for column in table.columns if pattern.fullmatch(folded(column))]


def _source_columns(table: Table) -> list[str]:
    """Our `label_source` columns, leaving out a column of the user's that has the same name."""

    def is_ours(column: str) -> bool:
        marks = set(map(folded, table.values(column))) - {""}
        if marks & {GIVEN, PREDICTED}:
            return True
        before = table.columns[: table.columns.index(column)]
        follows_predictions = any(name in before for name in _columns_named(table, PREDICTION))
        return follows_predictions and bool(marks) and marks <= {UNANSWERED, UNLABELLED}

    return list(filter(is_ours, _columns_named(table, SOURCE)))


def _prediction_beside(table: Table, column: str) -> str | None:
    """The nearest prediction column to the left of `column`, or else the last in the table."""
    named, place = _columns_named(table, PREDICTION), table.columns.index
    return next(reversed([name for name in named if place(name) < place(column)] or named), None)
