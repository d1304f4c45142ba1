import json
import shlex
from pathlib import Path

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


def filled(table, row, *flags):
    """A cell's figures, and the record of the run behind them."""
    cell = next(cell for cell in reproduce.TABLES[table](False) if cell.row == row)
    figures = reproduce.fill(cell, 1, (*flags, "--max-test", "40", "--out", "run"))["figures"]
    record = json.loads(Path("run/run.json").read_text())
    assert record["options"]["seeds"] == [1]
    return figures, record


def percent(scored):
    return pytest.approx(100 * scored["metrics"]["accuracy"])


def test_lm_bffs_prompt_cell_is_the_accuracy_of_a_prompt_on_16_rows_a_class(tiny, shared):
    figures, record = filled("lm-bff", "prompt", "--model", tiny(), "--updates", "4")
    assert (record["options"]["method"], record["labels_used"]) == ("prompt", 32)
    assert figures == {"accuracy": percent(record["results"])} != {"accuracy": 0}


def test_pets_cell_tells_the_student_from_the_supervised_baseline(tiny, shared):
    flags = ["--updates", "1", "--student-updates", "8", "--student-learning-rate", "0.01"]
    figures, record = filled("pet", "pet-10", "--model", tiny(), "--pool", "8", *flags)
    stages = {stage["stage"]: stage for stage in record["results"]["details"]["stages"]}
    stages["ensemble"] = stages.pop("generation 0")
    assert figures == {name: percent(stage) for name, stage in stages.items()}
    assert figures["supervised"] != figures["student"] and record["labels_used"] == 10


def test_the_majority_row_is_the_published_one(shared):
    cell = next(iter(reproduce.TABLES["lm-bff"](False)))
    assert reproduce.fill(cell, 1)["figures"]["accuracy"] == pytest.approx(50.9, abs=0.05)


@pytest.mark.parametrize(
    ("table", "row", "kind", "flags"),
    [
        ("lm-bff-large", "demos", "roberta", ("--updates", "1", "--embedder", "{model}")),
        ("ccs-base", "companies_true_false", "llama", ("--pairs", "8", "--top", "1")),
    ],
)
def test_a_cell_for_a_large_model_runs_on_a_tiny_one(shared, tiny, table, row, kind, flags):
    flags = (flag.format(model=tiny(kind)) for flag in (*flags, "--model", "{model}"))
    figures, record = filled(table, row, *flags)
    assert record["options"]["effort"] == "standard" and record["data"]["k"] == 16
    assert figures and all(0 <= figure <= 100 for figure in figures.values())
