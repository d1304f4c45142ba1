"""`--output`: what it writes, what it leaves alone, and reading it back once it is corrected."""

import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.worksheet.table import Table

import promptkit
from promptkit import Data, InputError, Model, Prompts, Run, Task
from promptkit.data.corpus import load_corpus
from promptkit.data.files.output import write_table
from promptkit.data.files.tables import read_table
from promptkit.feedback import collect_warnings
from promptkit.methods import predict
from promptkit.methods.shared import sheets

FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
TEXTS = [f"This is review number {n}" for n in range(8)]
GIVEN = ["bad", "good", "bad", "good", None, None, None, None]
OTHER = {"bad": "good", "good": "bad"}
WORDS = "bad=terrible,good=great"


def save(name, labels=GIVEN, **more):
    rows = [{"text": a, "label": b, **more} for a, b in zip(TEXTS, labels, strict=True)]
    write_table(Path(name), rows)


def rows_of(name):
    return read_table(Path(name)).rows


def edit(name, index, **cells):
    rows = rows_of(name)
    rows[index] |= cells
    write_table(Path(name), rows)


def labels_read(name):
    with collect_warnings() as warnings:
        rows = load_corpus(Data(name)).rows("train")
    return [row.label for row in rows], " ".join(warnings)


def fill(source, output, task, label):
    """As a model would that always answers `label`."""
    table = read_table(Path(source))
    chances = {} if task.range else {name: 0.9 if name == label else 0.1 for name in task.labels}
    answered = [{"label": label, "probabilities": chances or {"high": 1}}] * len(table.rows)
    sheets.write_sheet(Path(output), [table], answered, task)


@pytest.fixture(scope="module")
def original(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets")
    save(folder / "rows.csv")
    model = Model(str(shutil.copytree(tiny(), folder / "weights")))
    prompts = Prompts(label_words=WORDS)
    promptkit.zero_shot(Data(folder / "rows.csv"), prompts, model, run=Run(folder / "run"))
    return folder


@pytest.fixture
def run(original):
    return shutil.copytree(original / "run", "run")


@pytest.mark.parametrize("suffix", FORMATS)
def test_rounds_of_correcting_never_turn_a_guess_into_a_label(run, suffix):
    names, expected = [f"round-{n}.{suffix}" for n in range(4)], list(GIVEN)
    save(names[0], confidence="mine")
    promptkit.predict(run, names[0], output=names[1])
    columns, guesses = list(rows_of(names[1])[0]), [row["label"] for row in rows_of(names[1])]
    assert labels_read(names[1])[0] == expected and all(guesses)

    expected[4:6] = OTHER[guesses[4]], guesses[5]
    edit(names[1], 4, label=expected[4])
    edit(names[1], 5, label_source="Given")
    labels, warning = labels_read(names[1])
    assert labels == expected and "6 labels are yours, 1 of them corrections. 2 rows" in warning

    for source, output in zip(names[1:], names[2:], strict=False):
        promptkit.predict(run, source, output=output)
        rows = rows_of(output)
        assert list(rows[0]) == columns and rows[0]["confidence"] == "mine"
        assert [row["label_source"] for row in rows] == ["given"] * 6 + ["predicted"] * 2
        assert labels_read(output)[0] == expected


def test_commands_count_only_the_users_labels(cli, tiny, run):
    save("rows.csv")
    cli("predict", run, "--data", "rows.csv", "--output", "filled.csv")
    edit("filled.csv", 7, label_source="given")
    data, model = ("--data", "filled.csv"), ("--model", tiny())
    fitted = cli("fit", *data, *model, "--embedder", tiny(), "--effort", "quick")
    scored = cli("zero-shot", *data, *model, "--label-words", WORDS, "--output", "again.csv")
    evaluated = cli("evaluate", run, *data)
    assert fitted["labels_used"] == scored["n_test"] == evaluated["n_test"] == 5
    for result in (fitted, scored, evaluated):
        assert any("5 labels are yours" in w and "3 rows still" in w for w in result["warnings"])
    assert labels_read("again.csv")[0] == labels_read("filled.csv")[0]


@pytest.mark.parametrize(
    ("spellings", "names", "aliases"),
    [
        (("0", "1"), ("no", "yes"), {}),
        (("F", "T"), ("no", "yes"), {"F": "no", "T": "yes"}),
        (("-", "+"), ("-", "+"), {}),
        (("=no", "@yes"), ("=no", "@yes"), {}),
        (("01", "02"), ("01", "02"), {}),
    ],
)
def test_a_guess_is_known_however_labels_are_spelt(spellings, names, aliases):
    cells = [*spellings * 2, *[None] * 4]
    save("rows.json", cells)
    fill("rows.json", "filled.csv", Task("t", ("text",), names, label_aliases=aliases), names[1])
    edit("filled.csv", 4, label=spellings[0])
    cells[4] = spellings[0]
    assert labels_read("filled.csv")[0] == cells


def test_a_regression_guess_is_known_after_rounding():
    task = Task("t", ("text",), ("low", "high"), range=(0, 5))
    save("rows.csv", [1, 4, *[None] * 6])
    fill("rows.csv", "filled.csv", task, 10 / 3)
    edit("filled.csv", 2, label="3.333333333")
    edit("filled.csv", 3, label="3.5")
    with collect_warnings():
        rows = load_corpus(Data("filled.csv", task)).rows("train")
    assert [row.value for row in rows] == [1, 4, None, 3.5, *[None] * 4]


def test_sheets_of_the_first_release_and_sheets_with_columns_deleted():
    save("rows.csv")
    task = Task("t", ("text",), ("bad", "good"))
    fill("rows.csv", "filled.csv", task, "good")
    frame = pd.read_csv("filled.csv")
    frame.assign(predicted_label_new="bad", label_source_new="given").to_csv("old.csv", index=False)
    frame.drop(columns="predicted_label").to_csv("no-guess.csv", index=False)
    frame.drop(columns=["label", "label_source"]).to_csv("no-label.csv", index=False)
    assert labels_read("old.csv")[0] == labels_read("no-guess.csv")[0] == GIVEN
    with pytest.raises(InputError, match="no labels of yours"):
        labels_read("no-label.csv")
    fill("old.csv", "new.csv", task, "good")
    assert rows_of("new.csv") == rows_of("filled.csv")


def test_inputs_and_their_folders_are_never_overwritten(cli, run, original, demo):
    (demo / "notes.csv").write_text("note\nMine\n")
    weights = original / "weights"
    protected = [
        demo / "train.csv",
        demo / "notes.csv",
        Path("run/run.json"),
        weights / "config.json",
    ]
    before = [path.read_bytes() for path in protected]
    for path in [*protected, "run/model/promptkit.json"]:
        assert "never overwritten" in cli.refuses("predict", run, "--data", demo, "--output", path)
    scoring = ("zero-shot", "--data", demo, "--model", weights, "--output")
    assert "never overwritten" in cli.refuses(*scoring, demo / "notes.csv")
    Path("new").mkdir()
    assert "never overwritten" in cli.refuses(*scoring, "new/run.json", "--out", "new")
    assert [path.read_bytes() for path in protected] == before
    Path("other.csv").write_text("note\nMine too\n")
    assert "never overwritten" in cli.refuses(*scoring, "other.csv")
    for path in (demo / "answers.csv", demo / "answers.csv"):
        result = cli("predict", run, "--data", demo, "--output", path)
        assert len(rows_of(path)) == 60 and "train.csv" in result["warnings"][0]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_corrected_sheet_is_never_overwritten(run, suffix):
    source, name = f"rows.{suffix}", f"filled.{suffix}"
    save(source)
    promptkit.predict(run, source, output=name, check=0)
    rows, pristine = rows_of(name), Path(name).read_bytes()
    for index, cells in [
        (5, {"label": OTHER[rows[5]["label"]]}),
        (5, {"label_source": "given"}),
        (0, {"label": "good"}),
        (5, {"predicted_label": OTHER[rows[5]["label"]]}),
    ]:
        edit(name, index, **cells)
        with pytest.raises(InputError, match=f"{index + 2} holds a correction"):
            promptkit.predict(run, source, output=name)
        Path(name).write_bytes(pristine)
    save(source, ["good", *GIVEN[1:-1], "bad"])
    promptkit.predict(run, source, output=name)
    assert rows_of(name)[-1]["label_source"] == "given"


def test_the_users_workbook_is_written_back(run):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "=1+1"])
    sheet = book.create_sheet("Rows")
    for cells in [["March"], [], ["zip", "text", "label", "twice"]]:
        sheet.append(cells)
    for number, (text, label) in enumerate(zip(TEXTS, GIVEN, strict=True), 4):
        sheet.append([501, text, label, f"=A{number}*2"])
    sheet["A4"].number_format, sheet["B4"].hyperlink = "00000", "https://example.org/"
    sheet.merge_cells("C10:C11")
    sheet.add_table(Table(displayName="Reviews", ref="A3:D11"))
    book.save("rows.xlsx")
    promptkit.predict(run, "rows.xlsx", output="filled.xlsx")
    promptkit.predict(run, "filled.xlsx", output="again.xlsx")
    book = openpyxl.load_workbook("again.xlsx")
    sheet = book["Rows"]
    assert list(book["Sheet"].values) == [("Read me", "=1+1")] and sheet["A1"].value == "March"
    assert (sheet["A4"].number_format, sheet["D4"].value) == ("00000", "=A4*2")
    assert sheet["B4"].hyperlink.target == "https://example.org/"
    assert (sheet["E3"].value, sheet.max_column) == ("predicted_label", 11)
    table = sheet.tables["Reviews"]
    assert table.ref == table.autoFilter.ref == "A3:K11"
    assert table.column_names == [cell.value for cell in sheet[3]]
    assert [cell.value for cell in sheet["C"][3:]] == GIVEN[:4] + [c.value for c in sheet["E"][7:]]


@pytest.mark.parametrize("suffix", FORMATS)
def test_awkward_values_are_written_whole(suffix):
    long_id, huge = 1234567890123456789, 10**400
    moment = datetime.datetime(2026, 3, 1, 9, tzinfo=datetime.UTC)
    row = {"id": long_id, "text": "Half \ud83d a pair\uffff", "at": moment, "huge": huge}
    write_table(Path(f"out.{suffix}"), [{**row, "nested": {"at": moment}, "empty": {}}])
    (found,) = rows_of(f"out.{suffix}")
    assert (str(found["id"]), str(found["huge"])) == (str(long_id), str(huge))
    assert datetime.datetime.fromisoformat(str(found["at"])) == moment
    assert found["text"].startswith("Half ") and " a pair" in found["text"]


def test_a_cell_too_long_for_excel_is_refused_before_scoring(run, monkeypatch):
    monkeypatch.setattr(predict, "opened", None)
    Path("rows.jsonl").write_text(json.dumps({"text": "Fine", "log": "a" * 40_000}))
    with pytest.raises(InputError, match="line 1: a cell is over Excel's limit"):
        promptkit.predict(run, "rows.jsonl", output="out.xlsx")


@pytest.mark.parametrize("command", [promptkit.predict, promptkit.evaluate])
def test_a_data_frame_is_told_what_to_pass(run, command):
    with pytest.raises(InputError, match="path.*not a DataFrame"):
        command(run, pd.DataFrame({"text": TEXTS}))
