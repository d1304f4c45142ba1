"""Finding the header in a grid that may have a title above it, or no header at all."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from promptkit.data.files.formats import Cell, Grid
from promptkit.prompts.example import cell_text, folded

LABEL_NAMES = (
    *("label", "labels", "gold label", "class", "category", "target", "sentiment", "intent"),
    *("topic", "tag", "y"),
)
TITLE_NAMES = ("title", "subject", "headline")
TEXT_NAMES = (
    *("text", "sentence", "review", "comment", "message", "body", "content", "tweet", "statement"),
    *("description", "question", "answer", "passage", "premise", "hypothesis", "sentence1"),
    *("sentence2", "question1", "question2", "text a", "text b", "text1", "text2", *TITLE_NAMES),
)
USUAL_NAMES = frozenset((*LABEL_NAMES, *TEXT_NAMES))
_ROWS_SEARCHED = 20


def count_filled(cells: Sequence[Cell]) -> int:
    return sum(bool(cell_text(cell)) for cell in cells)


def find_named_header(grid: Grid, expected: Collection[str]) -> int | None:
    """The index of the row that has the most usual or `expected` column names, if any has."""
    expected_names = set(map(folded, expected))

    def count_names(index: int) -> int:
        cells = [folded(cell_text(cell)) for cell in grid[index][1]]
        below = grid[index + 1 :]
        is_lone_cell = count_filled(cells) == 1 and cells[0] not in ("text", *expected_names)
        if is_lone_cell and len(below) > 1 and 1 not in _widths(below):
            return 0  # A title, above a table of several columns.
        count = sum(
            cell in expected_names or (cell in USUAL_NAMES and not _recurs(grid, index, column))
            for column, cell in enumerate(cells)
        )
        # Under rows of data, one name such as "question" is that row's label.
        is_label = count == 1 and expected_names.isdisjoint(cells) and has_data_above(grid, index)
        return 0 if is_label else count

    counts = [count_names(index) for index in range(min(len(grid), _ROWS_SEARCHED))]
    return counts.index(max(counts)) if any(counts) else None


def has_data_above(grid: Grid, index: int) -> bool:
    """Whether the rows above this one are data, whose labels recur, and not a title."""
    others = [list(map(cell_text, cells)) for _, cells in grid[:index] + grid[index + 1 :]]
    above = [cells for cells in others[:index] if count_filled(cells) > 1]
    if not above or any(count_filled(cells[len(grid[index][1]) :]) for cells in above):
        return False
    counts = Counter(place for cells in others for place in enumerate(cells) if place[1])
    recurring = sum(any(counts[place] > 1 for place in enumerate(cells)) for cells in above)
    return recurring > len(above) / 2


def first_full_row(grid: Grid) -> int:
    """The index of the first row that is about as wide as the table."""
    usual_width = _widths(grid).most_common(1)[0][0]
    least_width = max(min(usual_width, 2), (usual_width + 1) // 2)
    return next(n for n, (_, cells) in enumerate(grid) if count_filled(cells) >= least_width)


def looks_like_data(grid: Grid, index: int) -> bool:
    """Whether a row has a sentence, or a value that recurs below it. A header has neither."""
    cells = [cell_text(cell) for cell in grid[index][1]]
    if len(cells) == 1 and " " in cells[0] and cells[0].endswith((".", "!")):
        return True
    return any(
        cell and (_recurs(grid, index, column) or (len(cell.split()) > 6 and cell[-1] != "?"))
        for column, cell in enumerate(cells)
    )


def is_table(grid: Grid, delimiter: str, expected: Collection[str]) -> bool:
    """Whether lines that were split at `delimiter` are a table, and not one text each."""
    named_row = find_named_header(grid, expected)
    start = first_full_row(grid) if named_row is None else named_row
    top = [cell_text(cell) for cell in grid[start][1]]
    below = [cells for _, cells in grid[start + 1 :]]
    names, expected_names = [folded(cell) for cell in top if cell], {"text", *map(folded, expected)}
    if len(names) == 1:
        # Further down, a word such as "Question" is one of the texts.
        under_title = start == 1 and grid[1][0] > grid[0][0] + 1
        return names[0] in expected_names.union(TEXT_NAMES) and (start == 0 or under_title)
    if start <= 3 and len(expected_names.union(USUAL_NAMES).intersection(names)) > 1:
        return True
    if sum(len(cells) > 1 for cells in below) <= len(below) / 2:
        return False
    # Prose has a space after its commas, and its clauses do not recur as labels do.
    if delimiter == "\t" or not any(str(cell).startswith(" ") for cell in grid[start][1][1:]):
        return True
    return all(len(cells) == len(top) for cells in below) and (
        named_row is not None
        or any(len(set(column)) <= len(below) / 2 for column in zip(*below, strict=True))
    )


def is_footer(cells: Sequence[Cell]) -> bool:
    """Whether a table's last row is a total, or the fence that ends a Markdown block."""
    first, *rest = [text for cell in cells if (text := cell_text(cell))] or [""]
    if not rest:
        return first == "```"
    all_numbers = all(re.fullmatch(r"[-\d.,% ]+", cell) for cell in rest)
    return all_numbers and folded(first).rstrip(":") in ("total", "totals", "grand total", "sum")


def _widths(grid: Grid) -> Counter[int]:
    return Counter(count_filled(cells) for _, cells in grid[:1000])


def _recurs(grid: Grid, index: int, column: int) -> bool:
    header = grid[index][1]
    name = cell_text(header[column])
    return any(
        column < len(cells) and cell_text(cells[column]) == name and cells != header
        for _, cells in grid[index + 1 : index + 1000]
    )
