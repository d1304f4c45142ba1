"""In a filled sheet, what the user typed is a label, and what we guessed never is."""

from pathlib import Path

import openpyxl
import pytest

from promptkit import Data, InputError, Task
from promptkit.data.corpus import load_corpus
from promptkit.data.files.output import write_table
from promptkit.data.files.tables import read_table
from promptkit.feedback import collect_warnings
from promptkit.methods.shared import sheets
from tests.data.test_sheets import FORMATS, GIVEN, TEXTS, edit, fill, labels_read, rows_of, save

TASK = Task("t", ("text",), ("bad", "good"))
UNANSWERED = {"label": None, "probabilities": {}}
GOOD = {"label": "good", "probabilities": {"bad": 0.1, "good": 0.9}}


def without(name, *columns):
    rows = [{key: row[key] for key in row if key not in columns} for row in rows_of(name)]
    write_table(Path("cut.csv"), rows)
    return "cut.csv"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "names",
    [
        ("1.1", "1.10"),
        ("1.10", "1.1"),
        ("01", "1"),
        ("1000", "1e3"),
        ("1,5", "1.5"),
        ("100.0001", "100.0002"),
        ("None", "NA"),
        ("null", "nan"),
        ("brand", "brand_new"),
    ],
)
def test_class_names_are_text(names, suffix):
    source, filled = f"rows.{suffix}", f"filled.{suffix}"
    cells, task = [*names * 2, *[None] * 4], Task("t", ("text",), names)
    save(source, cells)
    fill(source, filled, task, names[1])
    sheets.check_output(Path(filled), [source], task, [read_table(Path(source))])
    edit(filled, 4, label=names[0])
    cells[4] = names[0]
    assert labels_read(filled)[0] == cells
    fill(filled, f"again.{suffix}", task, names[1])
    assert labels_read(f"again.{suffix}")[0] == cells


@pytest.mark.parametrize(
    ("names", "typed"), [(("2", "1.1"), "1.10"), (("2", "1.10"), "1.1"), (("bad", "good"), "1")]
)
def test_a_correction_to_a_new_class_stands(names, typed):
    save("rows.csv", [*names * 2, *[None] * 4])
    fill("rows.csv", "filled.csv", Task("t", ("text",), names), names[1])
    edit("filled.csv", 4, label=typed)
    assert labels_read("filled.csv")[0][4:] == [typed, None, None, None]


def test_corrections_in_classes_that_the_model_lacks_stand():
    save("rows.csv", ["sad", "glad", *[None] * 6])
    fill("rows.csv", "filled.csv", TASK, "good")
    for index in range(2, 7):
        edit("filled.csv", index, label="glad")
    assert labels_read("filled.csv")[0] == ["sad", *["glad"] * 6, None]


def test_a_code_that_a_spreadsheet_made_a_number_is_still_its_class():
    task = Task("t", ("text",), ("01", "2.50"))
    save("rows.json", [*task.labels * 2, *[None] * 4])
    fill("rows.json", "filled.xlsx", task, "2.50")
    assert openpyxl.load_workbook("filled.xlsx").active["B6"].number_format == "@"
    edit("filled.xlsx", 4, label=1)
    assert labels_read("filled.xlsx")[0][4:] == ["01", None, None, None]
    numbers = [
        row | {name: float(row[name]) for name in ("label", "predicted_label")}
        for row in rows_of("filled.xlsx")
    ]
    write_table(Path("saved.csv"), numbers)
    with collect_warnings():
        rows = load_corpus(Data("saved.csv", task)).rows("train")
    assert [row.label for row in rows] == [*task.labels * 2, "01", None, None, None]


@pytest.mark.parametrize(
    "deleted",
    [
        ["label_source"],
        ["label_source", "second_choice"],
        ["label_source", "predicted_label"],
        ["label_source", "predicted_label", "p_bad", "p_good"],
        ["label_source", "confidence", "second_choice", "p_bad", "p_good", "check"],
    ],
)
def test_guesses_are_no_labels_once_label_source_is_deleted(deleted):
    save("rows.csv")
    fill("rows.csv", "filled.csv", TASK, "good")
    cut = without("filled.csv", *deleted)
    with pytest.raises(InputError, match="no label_source.*Put that column back"):
        labels_read(cut)
    with pytest.raises(InputError, match="no label_source"):
        sheets.check_output(Path("again.csv"), [], TASK, [read_table(Path(cut))])


def test_an_emptied_label_source_is_refused_until_the_users_labels_are_marked():
    save("rows.csv")
    fill("rows.csv", "filled.csv", TASK, "good")
    write_table(Path("cut.csv"), [row | {"label_source": ""} for row in rows_of("filled.csv")])
    with pytest.raises(InputError, match="no label_source"):
        labels_read("cut.csv")
    for index in range(4):
        edit("cut.csv", index, label_source="given")
    assert labels_read("cut.csv")[0] == GIVEN


def test_regression_guesses_are_no_labels_once_label_source_is_deleted():
    task = Task("t", ("text",), ("low", "high"), range=(0, 5))
    save("rows.csv", [1, 4, *[None] * 6])
    fill("rows.csv", "filled.csv", task, 10 / 3)
    with pytest.raises(InputError, match="no label_source"):
        load_corpus(Data(without("filled.csv", "label_source"), task))


@pytest.mark.parametrize(
    "theirs", [{"predicted_label": "good"}, {"second_choice": "x"}, {"label_source": "unlabelled"}]
)
def test_a_column_of_the_users_that_is_named_as_one_of_ours_is_theirs(theirs):
    save("rows.csv", confidence=0.5, **theirs)
    assert labels_read("rows.csv") == (GIVEN, "")
    fill("rows.csv", "filled.csv", TASK, "good")
    assert labels_read("filled.csv")[0] == GIVEN
    assert theirs.items() <= rows_of("filled.csv")[0].items()


def test_a_correction_stands_once_predicted_label_is_deleted():
    save("rows.csv")
    fill("rows.csv", "filled.csv", TASK, "good")
    edit("filled.csv", 4, label="bad")
    cut = without("filled.csv", "predicted_label")
    assert labels_read(cut)[0] == [*GIVEN[:4], "bad", None, None, None]
    write_table(Path(cut), [row | {"predicted_label": ""} for row in rows_of("filled.csv")])
    assert labels_read(cut)[0] == [*GIVEN[:4], "bad", None, None, None]
    with pytest.raises(InputError, match="lost its predicted_label"):
        labels_read(without("filled.csv", "predicted_label", "p_bad", "p_good"))


def test_a_correction_that_was_typed_in_predicted_label_is_not_taken_the_wrong_way_round():
    save("rows.csv")
    fill("rows.csv", "filled.csv", TASK, "good")
    edit("filled.csv", 4, predicted_label="bad")
    with pytest.raises(InputError, match="line 6: predicted_label was changed"):
        labels_read("filled.csv")
    edit("filled.csv", 4, label="bad")
    assert labels_read("filled.csv")[0][4:] == ["bad", None, None, None]


@pytest.mark.parametrize(
    ("label", "prediction"), [("1.10", "1,10"), ("1,1", "1,1"), ("1.1", "1.10E+00"), ("new", "new")]
)
def test_a_class_that_was_respelt_throughout_is_no_correction(label, prediction):
    save("rows.csv", ["2", "1.10", *[None] * 6])
    fill("rows.csv", "filled.csv", Task("t", ("text",), ("2", "1.10")), "1.10")
    respelt = {"label": label, "predicted_label": prediction}
    first, *rows = rows_of("filled.csv")
    write_table(
        Path("filled.csv"), [first | respelt | {"label": "2"}, *(r | respelt for r in rows)]
    )
    assert labels_read("filled.csv")[0] == ["2", label, *[None] * 6]


def test_guesses_are_no_labels_once_another_model_has_filled_another_column():
    save("rows.csv", team=None)
    fill("rows.csv", "filled.csv", TASK, "good")
    teams = Task("t", ("text",), ("red", "blue"), label_column="team")
    fill("filled.csv", "both.csv", teams, "red")
    fill("both.csv", "again.csv", teams, "blue")
    assert list(rows_of("again.csv")[0]) == list(rows_of("both.csv")[0])
    assert labels_read("again.csv")[0] == GIVEN and rows_of("again.csv")[0]["team"] == "blue"


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_row_with_no_answer_is_blank_and_marked_until_it_is_labelled(suffix):
    source, first, filled = (Path(f"{name}.{suffix}") for name in ("rows", "first", "filled"))
    save(source)
    fill(source, first, TASK, "good")
    with collect_warnings():  # As zero-shot does, with the earlier guesses blanked.
        table = load_corpus(Data(first)).tables["train"]
    sheets.write_sheet(filled, [table], [UNANSWERED, *[GOOD] * 5, *[UNANSWERED] * 2], TASK)
    names = ("label", "predicted_label", "label_source", "check")
    cells = list(zip(*map(read_table(filled).values, names), strict=True))
    assert cells[0] == ("bad", "", "given", "yes")
    assert cells[6:] == [("", "", "unanswered", "yes")] * 2
    edit(filled, 7, label="good")
    assert labels_read(filled)[0] == [*GIVEN[:7], "good"]


@pytest.mark.parametrize("task", [TASK, Task("t", ("text",), ("bad", "good"), range=(0, 1))])
def test_a_row_with_no_answer_is_marked_in_a_file_with_no_label_column(task):
    write_table(Path("rows.csv"), [{"text": text} for text in TEXTS[:2]])
    table = read_table(Path("rows.csv"))
    sheets.write_sheet(Path("filled.csv"), [table], [GOOD, UNANSWERED], task, 0)
    marks = [(row["label_source"], row["check"]) for row in rows_of("filled.csv")]
    assert marks == [("unlabelled", ""), ("unanswered", "yes")]


def test_labels_in_a_column_that_the_user_added_all_stand():
    write_table(Path("rows.csv"), [{"text": a, "team": "xy"[n % 2]} for n, a in enumerate(TEXTS)])
    fill("rows.csv", "filled.csv", TASK, "good")
    replace = (Path("filled.csv"), [], TASK, [read_table(Path("rows.csv"))])
    sheets.check_output(*replace)
    rows = [row | {"label": label} for row, label in zip(rows_of("filled.csv"), GIVEN, strict=True)]
    write_table(Path("filled.csv"), rows)
    assert labels_read("filled.csv")[0] == GIVEN
    with pytest.raises(InputError, match="holds a correction"):
        sheets.check_output(*replace)


def test_a_similar_row_may_come_without_its_text():
    save("rows.csv")
    answers = [GOOD | {"similar": {"id": 2}}] * len(TEXTS)
    sheets.write_sheet(Path("filled.csv"), [read_table(Path("rows.csv"))], answers, TASK)
    assert {(row["similar_id"], row["similar_text"]) for row in rows_of("filled.csv")} == {
        ("2", "")
    }
