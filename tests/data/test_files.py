"""Files as people save them, through whole commands."""

import csv
import datetime
import io
import json
import pickle
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

import promptkit
from promptkit import texts
from promptkit.cli.main import main
from promptkit.data.files.tables import open_table, read_table
from promptkit.methods import predict
from tests.helpers import read_csv, write_csv

HEADER = ["text", "label"]
ROWS = [
    ["Très bien, merci", "good"],
    ['He said "no"; twice', "bad"],
    ["NA", "bad"],
    ["A fine film\nand a long one", "good"],
    ["null", ""],
    ["It was great", "good"],
    ["The soup was cold", "bad"],
    ["=1+1 is not a review", ""],
]
UNTIDY = [[" Text", "LABEL "], [], *ROWS[:5], ["", ""], [" It was great ", " Good"], *ROWS[6:]]
TITLED = [["Reviews, March"], [], HEADER, *ROWS]


def delimited(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue().encode(encoding)


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:] if row]


def json_lines(rows, end="\n", encoding="utf-8"):
    return end.join(json.dumps(row, ensure_ascii=False) for row in records(rows)).encode(encoding)


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            book.active.cell(number, column, value or None).data_type = "s"
    book.save(content)
    return content.getvalue()


VARIANTS = {
    "semicolons-windows.csv": delimited(TITLED, "cp1252", delimiter=";", lineterminator="\r\n"),
    "untidy-bom.csv": delimited(UNTIDY, "utf-8-sig"),
    "all-quoted.CSV": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "excel-unicode.tsv": delimited(TITLED, "utf-16", delimiter="\t", lineterminator="\r\n"),
    "untidy.json": json.dumps(records(UNTIDY), indent=2).encode("utf-16"),
    "untidy.jsonl": json_lines(UNTIDY, "\r\n\r\n", "utf-8-sig"),
    "windows.jsonl": json_lines([HEADER, *ROWS], encoding="cp1252"),
    "titled.xlsx": workbook([["Reviews"], [], *UNTIDY]),
}
WORDS = ["--label-words", "bad=terrible,good=great"]


def outcome(tiny, name):
    def run(*words):
        done = CliRunner().invoke(main, [*words, "--data", name, "--json"], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    fitted = run("fit", "--model", tiny(), "--embedder", tiny(), "--effort", "quick")
    scored, filled = run("zero-shot", "--model", tiny(), *WORDS), run("predict", fitted["run"])
    return [fitted["estimate"], scored["metrics"], scored["predictions"], filled["predictions"]]


@pytest.fixture(scope="module")
def clean(tiny, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("clean"))
        Path("clean.csv").write_bytes(delimited([HEADER, *ROWS]))
        return outcome(tiny, "clean.csv")


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_files_result(tiny, clean, name):
    Path(name).write_bytes(VARIANTS[name])
    assert outcome(tiny, name) == clean and len(clean[-1]) == len(ROWS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_task_file_in_any_encoding(encoding):
    text = (
        "fields: [text]\r\nlabel_words: {no: déçu, yes: ravi}\r\npvps:\xa0['{text}\xa0{mask}']\r\n"
    )
    Path("task.yaml").write_bytes(text.encode(encoding))
    assert promptkit.Task.load("task.yaml").pvps[0].label_words == {"no": ["déçu"], "yes": ["ravi"]}


def test_an_accent_far_into_a_windows_file(monkeypatch):
    monkeypatch.setattr(texts, "_SAMPLE", 200)
    rows = [HEADER, *[["Plain text", "good"]] * 100, *ROWS]
    Path("rows.csv").write_bytes(delimited(rows, "cp1252"))
    assert read_table(Path("rows.csv")).rows[100]["text"] == ROWS[0][0]


def test_blocks_have_the_whole_files_columns():
    Path("rows.jsonl").write_text('{"text": "a"}\n{}\n{"Text": "b"}\n{"text": "c", "late": 1}\n')
    file = open_table(Path("rows.jsonl"))
    rows = [row for block in file.blocks(1) for row in block.rows]
    assert rows == file.whole().rows and rows[0] == {"text": "a", "late": None}


@pytest.fixture
def saved(cli, tiny):
    Path("clean.csv").write_bytes(delimited([HEADER, *ROWS]))
    return cli("zero-shot", "--data", "clean.csv", "--model", tiny(), *WORDS)["run"]


def test_a_long_file_is_predicted_in_blocks_to_the_same_result(cli, saved, monkeypatch):
    write_csv("long.csv", records([HEADER, *ROWS * 4, ["", "good"]]))
    command = ("predict", saved, "--data", "long.csv", "--check", 0, "--output")
    whole = cli(*command, "whole.csv")
    monkeypatch.setattr(predict, "ROWS_PER_TRIAL", 5)
    monkeypatch.setattr(predict, "_IN_MEMORY", 5)
    parts = cli(*command, "parts.csv")
    assert parts["warnings"] == whole["warnings"] and "1 of 33 rows" in parts["warnings"][0]
    for in_parts, at_once in zip(parts["predictions"], whole["predictions"], strict=True):
        assert in_parts == {
            **at_once,
            "probabilities": pytest.approx(at_once["probabilities"], abs=1e-4),
        }
    compared = ("text", "label", "predicted_label", "check", "label_source")
    sheets = [
        [[row[key] for key in compared] for row in read_csv(f"{n}.csv")] for n in ("parts", "whole")
    ]
    assert sheets[0] == sheets[1]
    result = promptkit.predict(saved, "long.csv")
    assert not isinstance(result.predictions, list) and len(result.to_frame()) == 33
    assert result.to_dict()["predictions"] == parts["predictions"] == result.predictions[:]
    assert pickle.loads(pickle.dumps(result)).predictions[-1]["id"] == 33
    table = cli.text("predict", saved, "--data", "long.csv").partition("\n\n")[2]
    assert len(table.splitlines()) == 34


def test_a_sheets_other_columns_keep_their_types(cli, saved):
    day = datetime.datetime(2026, 3, 1)
    book = openpyxl.Workbook()
    for row in (["id", "day", "price", "text"], ["007", day, 1.5, "Fine"]):
        book.active.append(row)
    book.save("in.xlsx")
    cli("predict", saved, "--data", "in.xlsx", "--output", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][:4] == (
        "007",
        day,
        1.5,
        "Fine",
    )
