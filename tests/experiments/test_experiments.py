import shlex

import pytest

from experiments.reproduce import __main__ as reproduce
from promptkit.cli.main import main


@pytest.mark.parametrize("table", reproduce.TABLES)
def test_the_published_settings_are_flags_that_exist(table, shared):
    texts = [
        c for cell in reproduce.TABLES[table](True) for c in cell.commands if isinstance(c, str)
    ]
    for words in map(shlex.split, texts):
        command = main
        while words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        assert command.make_context("promptkit", words).params


@pytest.mark.parametrize(
    ("table", "row", "flags"),
    [
        ("lm-bff", "prompt", "--updates 1 --max-test 8"),
        ("pet", "pet-10", "--updates 1 --student-updates 1 --pool 8 --max-test 8"),
    ],
)
def test_a_small_cell_gives_its_figures(tiny, shared, table, row, flags):
    cell = next(cell for cell in reproduce.TABLES[table](False) if cell.row == row)
    found = reproduce.fill(cell, 1, ("--model", tiny(), *flags.split()))["figures"]
    assert list(found) == list(cell.figures) and all(0 <= own <= 100 for own in found.values())


def test_the_majority_row_is_the_published_one(shared):
    cell = next(iter(reproduce.TABLES["lm-bff"](False)))
    assert reproduce.fill(cell, 1)["figures"]["accuracy"] == pytest.approx(50.9, abs=0.05)
