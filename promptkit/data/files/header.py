"""Finding the header in a grid that may have a title above it, or no header at all."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from promptkit.data.files.formats import Grid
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


def filled(cells: list[Any]) -> int:
    return sum(bool(cell_text(cell)) for cell in cells)


def named_header(grid: Grid, expected: Collection[str]) -> int | None:
    """The index of the row that holds the most column names that we know or were given."""
    wanted = set(map(folded, expected))

    def names_in(index: int) -> int:
        cells = [folded(cell_text(cell)) for cell in grid[index][1]]
        below = grid[index + 1 :]
        lone = filled(cells) == 1 and cells[0] not in ("text", *wanted)
        if lone and len(below) > 1 and 1 not in _widths(below):
            return 0  # A title, above a table of several columns.
        count = sum(
            cell in wanted or (cell in USUAL_NAMES and not _recurs(grid, index, column))
            for column, cell in enumerate(cells)
        )
        # Under rows of data, one name such as "question" is that row's label.
        return 0 if count == 1 and wanted.isdisjoint(cells) and data_above(grid, index) else count

    counts = [names_in(index) for index in range(min(len(grid), _ROWS_SEARCHED))]
    return counts.index(max(counts)) if any(counts) else None


def data_above(grid: Grid, index: int) -> bool:
    """Whether the rows above this one are data, whose labels recur, and not a title."""
    others = [list(map(cell_text, cells)) for _, cells in grid[:index] + grid[index + 1 :]]
    above = [cells for cells in others[:index] if filled(cells) > 1]
    if not above or any(filled(cells[len(grid[index][1]) :]) for cells in above):
        return False
    counts = Counter(place for cells in others for place in enumerate(cells) if place[1])
    recurring = sum(any(counts[place] > 1 for place in enumerate(cells)) for cells in above)
    return recurring > len(above) / 2


def first_full_row(grid: Grid) -> int:
    """The index of the first row that is about as wide as the table."""
    usual = _widths(grid).most_common(1)[0][0]
    least = max(min(usual, 2), (usual + 1) // 2)
    return next(index for index, (_, cells) in enumerate(grid) if filled(cells) >= least)


def looks_like_data(grid: Grid, index: int) -> bool:
    """A header's names do not turn up again below it, and are not sentences."""
    cells = [cell_text(cell) for cell in grid[index][1]]
    if len(cells) == 1 and " " in cells[0] and cells[0].endswith((".", "!")):
        return True
    return any(
        cell and (_recurs(grid, index, column) or (len(cell.split()) > 6 and cell[-1] != "?"))
        for column, cell in enumerate(cells)
    )


def is_table(grid: Grid, delimiter: str, expected: Collection[str]) -> bool:
    """Whether lines that were split at `delimiter` are a table, and not one text each."""
    named = named_header(grid, expected)
    at = first_full_row(grid) if named is None else named
    top, below = [cell_text(cell) for cell in grid[at][1]], [cells for _, cells in grid[at + 1 :]]
    names, wanted = [folded(cell) for cell in top if cell], {"text", *map(folded, expected)}
    if len(names) == 1:
        # Further down, a word such as "Question" is one of the texts.
        under_title = at == 1 and grid[1][0] > grid[0][0] + 1
        return names[0] in wanted.union(TEXT_NAMES) and (at == 0 or under_title)
    if at <= 3 and len(wanted.union(USUAL_NAMES).intersection(names)) > 1:
        return True
    if sum(len(cells) > 1 for cells in below) <= len(below) / 2:
        return False
    # Prose has a space after its commas, and its clauses do not recur as labels do.
    if delimiter == "\t" or not any(cell.startswith(" ") for cell in grid[at][1][1:]):
        return True
    return all(len(cells) == len(top) for cells in below) and (
        named is not None
        or any(len(set(column)) <= len(below) / 2 for column in zip(*below, strict=True))
    )


def is_footer(cells: list[Any]) -> bool:
    """Whether a table's last row is a total, or the fence that ends a Markdown block."""
    first, *rest = [text for cell in cells if (text := cell_text(cell))] or [""]
    if not rest:
        return first == "```"
    sums = all(re.fullmatch(r"[-\d.,% ]+", cell) for cell in rest)
    return sums and folded(first).rstrip(":") in ("total", "totals", "grand total", "sum")


def _widths(grid: Grid) -> Counter[int]:
    return Counter(filled(cells) for _, cells in grid[:1000])


def _recurs(grid: Grid, index: int, column: int) -> bool:
    header = grid[index][1]
    name = cell_text(header[column])
    return any(
        column < len(cells) and cell_text(cells[column]) == name and cells != header
        for _, cells in grid[index + 1 : index + 1000]
    )
