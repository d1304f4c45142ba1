"""The default number of updates, by the number of rows."""

import pytest

from promptkit import Pet, Training
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.pet.options import PetEffort


@pytest.mark.parametrize(
    ("effort", "rows", "updates"),
    [
        ("standard", 10, 40),
        ("standard", 48, 40),
        ("standard", 96, 72),
        ("standard", 5000, 200),
        ("quick", 96, 24),
        ("paper", 3000, 1000),
    ],
)
def test_the_updates_grow_with_the_rows_unless_they_are_given(effort, rows, updates):
    assert Training().plan(TuningEffort.at(effort), rows).updates == updates
    assert Training(updates=7).plan(TuningEffort.at(effort), rows).updates == 7


@pytest.mark.parametrize(
    ("rows", "grown", "updates"),
    [(10, False, 20), (96, False, 72), (50, True, 40), (480, True, 120)],
)
def test_a_pet_member_reads_the_rows_that_ipet_adds_only_twice(rows, grown, updates):
    assert Pet().member_plan(Training(), PetEffort.at("standard"), rows, grown).updates == updates
